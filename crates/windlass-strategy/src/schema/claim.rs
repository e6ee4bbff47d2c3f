//! The types of a PersistentVolumeClaim, apart from the spec that it shares with volumes.

use super::Type::{Amount, List, Map, Struct, Text};
use super::meta::{ANY_OBJECT, PROBED_CONDITION};
use super::volume::CLAIM_SPEC;
use super::{Shape, always, omit_zero, optional};

pub(crate) static CLAIM: Shape = Shape::new(&[
    always("spec", Struct(&CLAIM_SPEC)),
    always("status", Struct(&STATUS)),
])
.extending(&ANY_OBJECT);

static STATUS: Shape = Shape::new(&[
    omit_zero("phase", Text).or_text("Pending"),
    omit_zero("accessModes", List(&Text)),
    omit_zero("capacity", Map(&Amount)),
    omit_zero("conditions", List(&Struct(&PROBED_CONDITION))),
    omit_zero("allocatedResources", Map(&Amount)),
    omit_zero("allocatedResourceStatuses", Map(&Text)),
    optional("currentVolumeAttributesClassName", Text),
    optional("modifyVolumeStatus", Struct(&MODIFICATION)),
]);

static MODIFICATION: Shape = Shape::new(&[
    omit_zero("targetVolumeAttributesClassName", Text),
    always("status", Text),
]);
