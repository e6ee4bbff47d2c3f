//! The writes to children, and their dry runs.

use serde_json::Value;
use windlass_cache::{Object, Write, Writer};
use windlass_plan::{Draft, FieldChange, Merged, Relink, is_admissions_work, is_surely_met};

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
        self.send(form, None, self.is_dry).await
    }

    /// Applies `form`, and first removes any fields of others that make it invalid.
    pub(crate) async fn apply(&self, form: &Value, live: &Object) -> Result<Object, Error> {
        let refusal = match self.send(form, Some(live), self.is_dry).await {
            Err(error) if error.is_invalid() && !clash::is_about_immutable_field(&error) => error,
            result => return result,
        };
        let clearing = clash::clearing(self.writer, self.manager, live, form, &refusal).await?;
        let clearing = clearing.ok_or(refusal)?;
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
        let after = match self.send(&form, Some(live), true).await {
            Ok(after) => after.decode()?,
            Err(error) if error.is_invalid() => Merged::new(&before, &form).without(&[]),
            Err(error) => return Err(error),
        };
        let changes = draft.child.changes()(before, after.clone());
        if may_be_untouched
            && !changes.is_empty()
            && let Some(whole) = self.writer.cache().read_live(&live.id()).await?
            && whole.meta().resource_version() == live.meta().resource_version()
            && is_admissions_work(self.manager, &whole.decode()?, &after)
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

    /// Every apply of a child goes through here.
    async fn send(
        &self,
        form: &Value,
        live: Option<&Object>,
        is_dry: bool,
    ) -> Result<Object, Error> {
        let version = live.map_or(ABSENT, |it| it.meta().resource_version());
        let write = Write::apply(form)
            .if_version(version)
            .field_manager(self.manager);
        Ok(self
            .writer
            .write(if is_dry { write.dry_run() } else { write })
            .await?)
    }
}
