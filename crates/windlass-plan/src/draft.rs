use std::sync::Arc;

use serde_json::Value;
use windlass_ownership::{Claimant, Tie, marks};

use crate::{
    Child, Live,
    blanks::{drop_nulls, empties_a_map, has_empty_map, has_null_field},
};

/// A child as it is to be sent. The form is put together only on demand.
#[derive(Debug)]
pub struct Draft<'a, O> {
    /// The child.
    pub child: &'a Child,
    /// The object that is or was there, which has the values of its ignored fields.
    pub(crate) base: Option<O>,
    pub(crate) stamp: Option<Stamp>,
}

/// The marks that go on a form.
#[derive(Clone, Debug)]
pub(crate) struct Stamp {
    pub(crate) claimant: Arc<Claimant>,
    pub(crate) tie: Tie,
    pub(crate) inventory_copy: Option<Arc<str>>,
    pub(crate) holds_job: bool,
}

impl<O: Live> Draft<'_, O> {
    /// The desired form, with its marks and with the live values of its ignored fields.
    pub fn form(&self) -> Result<Value, String> {
        let mut form = self.unmarked_form()?;
        let Some(stamp) = &self.stamp else {
            return Ok(form);
        };
        stamp.claimant.mark(&self.child.id, &mut form, stamp.tie);
        if self.needs_patch(&form, stamp) {
            form["metadata"]["labels"][marks::PATCHED_LABEL] = "true".into();
        }
        let metadata = &mut form["metadata"];
        metadata["labels"][marks::DIGEST] = self.child.digest.as_str().into();
        if let Some(copy) = &stamp.inventory_copy {
            metadata["annotations"][marks::INVENTORY_COPY] = (**copy).into();
        }
        if stamp.holds_job {
            let own = metadata["finalizers"]
                .as_array()
                .into_iter()
                .flatten()
                .cloned();
            metadata["finalizers"] = own.chain([marks::JOB_FINALIZER.into()]).collect();
        }
        Ok(form)
    }

    /// The same without the marks, which are no part of drift.
    pub fn unmarked_form(&self) -> Result<Value, String> {
        let mut form = self.child.form.clone();
        if let Some(base) = self.base.as_ref().filter(|_| self.child.ignores_anything()) {
            self.child
                .held(&base.body()?)
                .for_each(|field| field.overlay(&mut form));
        }
        // Only here, so that the digest is of the form as it was given.
        if has_null_field(&form) {
            let live = self.base.as_ref().map(O::body).transpose()?;
            drop_nulls(&mut form, self.child.id.gvk(), &live.unwrap_or_default());
        }
        Ok(form)
    }

    /// Whether an apply, even if the server took it, would leave the wrong thing. It could not
    /// remove what an earlier patch has set.
    fn needs_patch(&self, form: &Value, stamp: &Stamp) -> bool {
        self.base.as_ref().is_some_and(|base| {
            let empties = |live| empties_a_map(form, &live, self.child.id.gvk());
            base.meta().labels().get(marks::PATCHED_LABEL).is_some()
                || (has_empty_map(form)
                    && !self.child.was_applied_to(base.meta(), &stamp.claimant)
                    && base.body().is_ok_and(empties))
        })
    }
}
