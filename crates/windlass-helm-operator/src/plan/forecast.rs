//! What `plan` prints, as text or JSON.

use std::fmt;

use serde::Serialize;
use windlass::object::ObjectId;

/// What would happen to one custom resource's release.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Forecast {
    kind: String,
    namespace: Option<String>,
    name: String,
    #[serde(rename = "action")]
    pub(crate) course: Course,
    pub(crate) chart_version: Option<String>,
    note: Option<String>,
    errors: Vec<String>,
    pub(crate) changes: Vec<Change>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Course {
    None,
    Install,
    Upgrade,
    Repair,
    Uninstall,
    Unknown,
}

/// One object or hook.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Change {
    pub(crate) action: String,
    pub(crate) hook: Option<&'static str>,
    api_version: String,
    kind: String,
    namespace: Option<String>,
    pub(crate) name: String,
    pub(crate) reason: Option<String>,
    /// Why the outcome cannot be told.
    pub(crate) doubt: Option<String>,
    pub(crate) fields: Vec<Field>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Field {
    path: String,
    hidden: bool,
    before: Option<String>,
    after: Option<String>,
}

impl Forecast {
    pub(crate) fn new(id: ObjectId) -> Self {
        Self {
            kind: id.gvk().kind().into(),
            namespace: id.key().namespace().map(Into::into),
            name: id.key().name().into(),
            course: Course::None,
            chart_version: None,
            note: None,
            errors: Vec::new(),
            changes: Vec::new(),
        }
    }

    /// Says why no more can be said. It cannot fail, and so can end any function that can.
    pub(crate) fn end<E>(&mut self, course: Course, note: impl Into<String>) -> Result<(), E> {
        (self.course, self.note) = (course, Some(note.into()));
        Ok(())
    }

    pub(crate) fn fail(&mut self, cause: String) {
        self.errors.push(cause);
    }

    /// 0 for no change, 1 for a change and 2 for an error.
    pub(super) fn exit_code(&self) -> u8 {
        match self.errors.is_empty() {
            true => u8::from(self.course != Course::None),
            false => super::FAILURE,
        }
    }
}

impl Change {
    pub(crate) fn new(action: impl ToString, id: &ObjectId) -> Self {
        Self {
            action: action.to_string(),
            hook: None,
            api_version: id.gvk().api_version().to_string(),
            kind: id.gvk().kind().into(),
            namespace: id.key().namespace().map(Into::into),
            name: id.key().name().into(),
            reason: None,
            doubt: None,
            fields: Vec::new(),
        }
    }
}

impl Field {
    /// `sides` are its values before and after, if they may be shown.
    pub(crate) fn new(path: &str, sides: Option<[Option<&str>; 2]>) -> Self {
        let [before, after] = sides.unwrap_or_default().map(|side| side.map(Into::into));
        Self {
            path: path.into(),
            hidden: sides.is_none(),
            before,
            after,
        }
    }
}

fn write_name(
    f: &mut fmt::Formatter<'_>,
    kind: &str,
    namespace: Option<&str>,
    name: &str,
) -> fmt::Result {
    match namespace {
        Some(namespace) => write!(f, "{kind} {namespace}/{name}"),
        None => write!(f, "{kind} {name}"),
    }
}

impl fmt::Display for Forecast {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_name(f, &self.kind, self.namespace.as_deref(), &self.name)?;
        f.write_str(match self.course {
            Course::None if !self.errors.is_empty() => ": failed",
            Course::None => ": no change",
            Course::Install => ": install",
            Course::Upgrade => ": upgrade",
            Course::Repair => ": repair",
            Course::Uninstall => ": uninstall",
            Course::Unknown => ": cannot tell",
        })?;
        self.chart_version
            .iter()
            .try_for_each(|version| write!(f, ", chart version {version}"))?;
        self.note
            .iter()
            .try_for_each(|note| write!(f, " ({note})"))?;
        self.changes
            .iter()
            .try_for_each(|change| write!(f, "\n  {change}"))?;
        self.errors
            .iter()
            .try_for_each(|error| write!(f, "\n  error: {error}"))?;
        writeln!(f)
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ", self.action)?;
        self.hook
            .iter()
            .try_for_each(|event| write!(f, "{event} hook "))?;
        write_name(f, &self.kind, self.namespace.as_deref(), &self.name)?;
        self.reason
            .iter()
            .try_for_each(|reason| write!(f, ": {reason}"))?;
        self.doubt
            .iter()
            .try_for_each(|doubt| write!(f, " (cannot tell: {doubt})"))?;
        for field in &self.fields {
            write!(f, "\n    {}", field.path)?;
            if !field.hidden {
                let [before, after] =
                    [&field.before, &field.after].map(|it| it.as_deref().unwrap_or("(none)"));
                write!(f, ": {before} -> {after}")?;
            }
        }
        Ok(())
    }
}
