//! The reasons of the conditions that Windlass sets.

pub use windlass_gate::UP_TO_DATE;

/// `Ready` is false, and work goes on.
pub const UPDATING: &str = "Updating";
/// `Ready` is false, because a reconcile or a child failed.
pub const UPDATE_FAILED: &str = "UpdateFailed";
/// `Ready` is false, because a desired object is someone else's.
pub const MANAGEMENT_CONFLICT: &str = "ManagementConflict";
/// `Ready` is false or `Stalled` is true, because an annotation makes no sense.
pub const INVALID_ANNOTATION: &str = "InvalidAnnotation";
/// `Ready` is false, because the object is being deleted.
pub const DELETING: &str = "Deleting";
/// `Ready` is false, because the clean-up failed.
pub const DELETE_FAILED: &str = "DeleteFailed";
/// `Paused` is true, by the object's annotation.
pub const OBJECT_PAUSED: &str = "ObjectPaused";
/// `Paused` is true, by its namespace's annotation.
pub const NAMESPACE_PAUSED: &str = "NamespacePaused";
/// `Paused` is true, by the controller's switch.
pub const CONTROLLER_PAUSED: &str = "ControllerPaused";
/// `Drifted` is true, and the policy only reports drift.
pub const DRIFT_DETECTED: &str = "DriftDetected";
/// `Drifted` is true, because another writer keeps undoing the repairs.
pub const FIGHT_DETECTED: &str = "FightDetected";
