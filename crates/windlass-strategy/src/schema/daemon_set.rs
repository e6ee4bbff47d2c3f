//! The types of a DaemonSet.

use serde_json::Value;

use super::Type::{Int32, Int64, IntOrText, List, Struct, Text, Time};
use super::meta::{ANY_OBJECT, LABEL_SELECTOR};
use super::pod::POD_TEMPLATE;
use super::{Shape, always, omit_zero, optional};
use crate::json;

pub(crate) static DAEMON_SET: Shape = Shape::new(&[
    always("spec", Struct(&SPEC)),
    always("status", Struct(&STATUS)),
])
.extending(&ANY_OBJECT);

static SPEC: Shape = Shape::new(&[
    optional("selector", Struct(&LABEL_SELECTOR)),
    always("template", Struct(&POD_TEMPLATE)),
    always("updateStrategy", Struct(&UPDATE_STRATEGY)),
    omit_zero("minReadySeconds", Int32),
    optional("revisionHistoryLimit", Int32).or_int(10),
]);

static UPDATE_STRATEGY: Shape = Shape::new(&[
    omit_zero("type", Text).or_text("RollingUpdate"),
    optional("rollingUpdate", Struct(&ROLLING_UPDATE)),
])
.finished_by(default_rolling_update);

static ROLLING_UPDATE: Shape = Shape::new(&[
    optional("maxUnavailable", IntOrText),
    optional("maxSurge", IntOrText),
]);

static STATUS: Shape = Shape::new(&[
    always("currentNumberScheduled", Int32),
    always("numberMisscheduled", Int32),
    always("desiredNumberScheduled", Int32),
    always("numberReady", Int32),
    omit_zero("observedGeneration", Int64),
    omit_zero("updatedNumberScheduled", Int32),
    omit_zero("numberAvailable", Int32),
    omit_zero("numberUnavailable", Int32),
    optional("collisionCount", Int32),
    omit_zero("conditions", List(&Struct(&CONDITION))),
]);

static CONDITION: Shape = Shape::new(&[
    always("type", Text),
    always("status", Text),
    optional("lastTransitionTime", Time),
    omit_zero("reason", Text),
    omit_zero("message", Text),
]);

/// Settings that the type makes no use of are stored too, with zeros for what they leave out.
fn default_rolling_update(strategy: &mut Value) {
    let rolling = strategy["type"] == "RollingUpdate";
    if rolling || strategy["rollingUpdate"].is_object() {
        json::fill(
            strategy,
            &["rollingUpdate", "maxUnavailable"],
            i32::from(rolling),
        );
        json::fill(strategy, &["rollingUpdate", "maxSurge"], 0);
    }
}
