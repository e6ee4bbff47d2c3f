use std::sync::Arc;

use serde_json::Value;
use windlass_ownership::{Claimant, Tie, marks};

use crate::{Child, Live};

/// A child as it is to be sent. The form is put together only on demand.
#[derive(Debug)]
pub struct Draft<'a, O> {
    /// The child.
    pub child: &'a Child,
    /// The object that has the values of its ignored fields.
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
        Ok(form)
    }
}
