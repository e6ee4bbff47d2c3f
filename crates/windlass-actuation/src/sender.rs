//! The writes to children, and their dry runs.

use std::borrow::Cow;

use serde_json::Value;
use windlass_cache::{Object, Write, Writer};
use windlass_ownership::marks::{DIGEST, PATCHED_LABEL};
use windlass_plan::{
    Draft, FieldChange, Merged, PATCH_MANAGER, Relink, is_admissions_work, is_sole_author,
    is_surely_met, three_way,
};

use crate::{clash, error::Error, finder::Seen};

/// The server checks an apply's version only against an object that exists, and none has this one.
/// So the apply creates, or fails if someone else was quicker.
const ABSENT: &str = "1";

pub(crate) struct Sender<'a> {
    pub(crate) writer: &'a Writer,
    pub(crate) manager: &'a str,
    pub(crate) is_dry: bool,
}

impl Sender<'_> {
    pub(crate) async fn create(&self, form: &Value) -> Result<Object, Error> {
        self.send(&mut Cow::Borrowed(form), None, self.is_dry).await
    }

    /// Applies `form`, and first removes any fields of others that make it invalid.
    pub(crate) async fn apply(&self, form: &Value, live: &Object) -> Result<Object, Error> {
        let form = &mut Cow::Borrowed(form);
        let refusal = match self.send(form, Some(live), self.is_dry).await {
            Err(error) if error.is_invalid() && !clash::is_about_immutable_field(&error) => error,
            result => return result,
        };
        let clearing = clash::clearing(self.writer, self.manager, live, form, &refusal).await?;
        let mut clearing = clearing.ok_or(refusal)?;
        if is_patched(form) {
            // Unlike an apply, the patch that follows would not come to own what is already set.
            clearing = clearing.field_manager(PATCH_MANAGER);
        }
        if self.is_dry {
            return Ok(self.writer.write(clearing.dry_run()).await?);
        }
        let cleared = self.writer.write(clearing).await?;
        clash::disown_repair(self.writer, self.send(form, Some(&cleared), false).await?).await
    }

    /// What an apply would change. Only the server can settle a doubtful difference. If the object
    /// `may_be_untouched`, the difference may be a webhook's, which an apply would only bring back.
    pub(crate) async fn drift(
        &self,
        draft: &Draft<'_, Seen>,
        live: &Object,
        may_be_untouched: bool,
    ) -> Result<Vec<FieldChange>, Error> {
        let before: Value = live.decode()?;
        if is_surely_met(&draft.unmarked_form().map_err(Error::other)?, &before) {
            return Ok(Vec::new());
        }
        let form = draft.form().map_err(Error::other)?;
        let after = match self.send(&mut Cow::Borrowed(&form), Some(live), true).await {
            Ok(after) => after.decode()?,
            Err(error) if error.is_invalid() || error.is_forbidden() => {
                // A policy that came later refuses even an apply that would change nothing.
                if may_be_untouched
                    && let Some(whole) = self.writer.cache().read_live(&live.id()).await?
                    && is_sole_author(self.manager, &whole.decode()?)
                {
                    return Ok(Vec::new());
                }
                Merged::new(&before, &form).without(&[])
            }
            Err(error) => return Err(error),
        };
        let changes = draft.child.changes()(before, after.clone());
        if may_be_untouched
            && !changes.is_empty()
            && let Some(whole) = self.writer.cache().read_live(&live.id()).await?
            && whole.meta().resource_version() == live.meta().resource_version()
            && is_admissions_work(self.manager, &form, &whole.decode()?, &after)
        {
            return Ok(Vec::new());
        }
        Ok(changes)
    }

    /// A create is validated before it meets the object that has its name, or its address.
    pub(crate) async fn try_create(&self, form: &Value) -> Result<(), Error> {
        match self.writer.write(Write::create(form).dry_run()).await {
            Err(error) if !error.is_already_exists() => Some(Error::from(error))
                .filter(|it| !clash::is_about_allocation(it))
                .map_or(Ok(()), Err),
            _ => Ok(()),
        }
    }

    /// Gives none if the object is gone.
    pub(crate) async fn relink(&self, relink: &Relink<Seen>) -> Result<Option<Object>, Error> {
        #[derive(Default, serde::Deserialize)]
        struct Part {
            metadata: Value,
        }
        let (live, cache) = (&relink.live.0, self.writer.cache());
        let whole = match live.has_body() || live.meta().owners().next().is_none() {
            true => Some(live.clone()).filter(Object::has_body),
            false => cache.read_live(&live.id()).await?,
        };
        let part: Part = whole.map(|it| it.decode()).transpose()?.unwrap_or_default();
        let write = Write::merge_patch(live.id(), relink.patch(&part.metadata["ownerReferences"]));
        match self
            .writer
            .write(write.if_version(live.meta().resource_version()))
            .await
        {
            Err(error) if error.is_not_found() => Ok(None),
            // The write may have taken its last finalizer.
            Ok(patched) if patched.meta().is_deleting() => Ok(cache.read_live(&live.id()).await?),
            result => Ok(Some(result?)),
        }
    }

    /// Every apply of a child goes through here. A form that turns out to need a patch is marked so.
    async fn send(
        &self,
        form: &mut Cow<'_, Value>,
        live: Option<&Object>,
        is_dry: bool,
    ) -> Result<Object, Error> {
        let write = async |write: Write| {
            self.writer
                .write(if is_dry { write.dry_run() } else { write })
                .await
        };
        if !is_patched(form) {
            let version = live.map_or(ABSENT, |it| it.meta().resource_version());
            let apply = Write::apply(&form)
                .if_version(version)
                .field_manager(self.manager);
            match write(apply).await {
                Err(error) if is_beyond_apply(&error) => {}
                result => return Ok(result?),
            }
            // A verbatim form gets no marks.
            if form["metadata"]["labels"][DIGEST].is_string() {
                form.to_mut()["metadata"]["labels"][PATCHED_LABEL] = "true".into();
            }
        }
        match write(self.patch(form, live).await?).await {
            Err(error) if error.is_already_exists() || (live.is_some() && error.is_not_found()) => {
                Err(Error::outdated(format_args!("{error:#}")))
            }
            result => Ok(result?),
        }
    }

    /// The plain write that stands in for an apply. The server keeps repeated keys in it, and drops
    /// unknown fields with a warning.
    async fn patch(&self, form: &Value, live: Option<&Object>) -> Result<Write, Error> {
        let Some(live) = live else {
            return Ok(Write::create(form).field_manager(PATCH_MANAGER));
        };
        // The cached object has no `managedFields`.
        let whole = self.writer.cache().read_live(&live.id()).await?;
        let whole = whole.ok_or_else(|| Error::outdated(format_args!("{} is gone", live.id())))?;
        let merged = three_way(&whole.decode()?, form, self.manager);
        Ok(Write::replace(merged)
            .if_version(live.meta().resource_version())
            .field_manager(PATCH_MANAGER))
    }
}

fn is_patched(form: &Value) -> bool {
    form["metadata"]["labels"][PATCHED_LABEL].is_string()
}

/// Whether the server refused an apply for what it may take in a plain write: a repeated key, an
/// unknown field, or a null that a custom kind's schema lacks. There is no reason code for any.
fn is_beyond_apply(error: &windlass_cache::Error) -> bool {
    error.status().is_some_and(|status| {
        let mut causes = status.details.iter().flat_map(|it| &it.causes);
        status
            .message
            .starts_with("failed to create typed patch object")
            || causes.any(|it| it.message.starts_with(r#"Invalid value: "null""#))
    })
}
