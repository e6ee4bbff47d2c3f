//! The types of a Pod, apart from the spec that it shares with templates.

use serde_json::{Value, json};

use super::Type::{Amount, Bool, Int32, Int64, List, Map, Opaque, Struct, Text, Time};
use super::container::RESOURCES;
use super::meta::{ANY_OBJECT, CONDITION};
use super::pod::POD_SPEC;
use super::{Shape, always, omit_zero, optional};
use crate::json;

pub(crate) static POD: Shape = Shape::new(&[
    always("spec", Struct(&POD_SPEC)),
    always("status", Struct(&STATUS)),
])
.extending(&ANY_OBJECT);

static STATUS: Shape = Shape::new(&[
    omit_zero("observedGeneration", Int64),
    omit_zero("phase", Text),
    omit_zero("conditions", List(&Struct(&POD_CONDITION))),
    omit_zero("message", Text),
    omit_zero("reason", Text),
    omit_zero("nominatedNodeName", Text),
    omit_zero("hostIP", Text),
    omit_zero("hostIPs", List(&Struct(&ADDRESS))),
    omit_zero("podIP", Text),
    omit_zero("podIPs", List(&Struct(&ADDRESS))),
    optional("startTime", Time),
    omit_zero("initContainerStatuses", List(&Struct(&CONTAINER))),
    omit_zero("containerStatuses", List(&Struct(&CONTAINER))),
    omit_zero("ephemeralContainerStatuses", List(&Struct(&CONTAINER))),
    omit_zero("qosClass", Text),
    omit_zero("resize", Text),
    omit_zero("resourceClaimStatuses", List(&Struct(&CLAIM))),
    optional("extendedResourceClaimStatus", Opaque),
])
.finished_by(mirror_address);

static POD_CONDITION: Shape = Shape::new(&[
    omit_zero("observedGeneration", Int64),
    optional("lastProbeTime", Time),
])
.extending(&CONDITION);

static ADDRESS: Shape = Shape::new(&[always("ip", Text)]);

static CLAIM: Shape = Shape::new(&[always("name", Text), optional("resourceClaimName", Text)]);

static CONTAINER: Shape = Shape::new(&[
    always("name", Text),
    always("state", Struct(&STATE)),
    always("lastState", Struct(&STATE)),
    always("ready", Bool),
    always("restartCount", Int32),
    always("image", Text),
    always("imageID", Text),
    omit_zero("containerID", Text),
    optional("started", Bool),
    omit_zero("allocatedResources", Map(&Amount)),
    optional("resources", Struct(&RESOURCES)),
    omit_zero("volumeMounts", List(&Struct(&MOUNT))),
    optional("user", Struct(&USER)),
    omit_zero("allocatedResourcesStatus", List(&Opaque)),
    optional("stopSignal", Text),
]);

static STATE: Shape = Shape::new(&[
    optional("waiting", Struct(&WAITING)),
    optional("running", Struct(&RUNNING)),
    optional("terminated", Struct(&TERMINATED)),
]);

static WAITING: Shape = Shape::new(&[omit_zero("reason", Text), omit_zero("message", Text)]);

static RUNNING: Shape = Shape::new(&[optional("startedAt", Time)]);

static TERMINATED: Shape = Shape::new(&[
    always("exitCode", Int32),
    omit_zero("signal", Int32),
    optional("startedAt", Time),
    optional("finishedAt", Time),
    omit_zero("containerID", Text),
])
.extending(&WAITING);

static MOUNT: Shape = Shape::new(&[
    always("name", Text),
    always("mountPath", Text),
    omit_zero("readOnly", Bool),
    optional("recursiveReadOnly", Text),
]);

static USER: Shape = Shape::new(&[optional("linux", Struct(&LINUX_USER))]);

static LINUX_USER: Shape = Shape::new(&[
    always("uid", Int64),
    always("gid", Int64),
    omit_zero("supplementalGroups", List(&Int64)),
]);

/// `podIP` is the first of `podIPs`, and wins where they disagree.
fn mirror_address(status: &mut Value) {
    let (single, first) = (status["podIP"].clone(), status["podIPs"][0]["ip"].clone());
    if !single.is_null() && single != first {
        json::set(status, &["podIPs"], json!([{"ip": single}]));
    } else if !json::text(&first).is_empty() {
        json::set(status, &["podIP"], first);
    }
}
