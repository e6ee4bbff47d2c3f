//! The types of the volume sources that name outside storage.

use super::Type::{Bool, Int32, List, Map, Struct, Text};
use super::meta::LOCAL_REFERENCE;
use super::{Shape, always, omit_zero, optional};

pub(super) static STORAGE_DRIVERS: Shape = Shape::new(&[
    optional("awsElasticBlockStore", Struct(&AWS_DISK)),
    optional("azureDisk", Struct(&AZURE_DISK)),
    optional("azureFile", Struct(&AZURE_FILE)),
    optional("cephfs", Struct(&CEPH_FS)),
    optional("cinder", Struct(&CINDER)),
    optional("csi", Struct(&CSI)),
    optional("fc", Struct(&FIBRE_CHANNEL)),
    optional("flexVolume", Struct(&FLEX)),
    optional("flocker", Struct(&FLOCKER)),
    optional("gcePersistentDisk", Struct(&GCE_DISK)),
    optional("gitRepo", Struct(&GIT_REPO)),
    optional("glusterfs", Struct(&GLUSTER_FS)),
    optional("iscsi", Struct(&ISCSI)),
    optional("nfs", Struct(&NFS)),
    optional("photonPersistentDisk", Struct(&PHOTON_DISK)),
    optional("portworxVolume", Struct(&PORTWORX)),
    optional("quobyte", Struct(&QUOBYTE)),
    optional("rbd", Struct(&RBD)),
    optional("scaleIO", Struct(&SCALE_IO)),
    optional("storageos", Struct(&STORAGE_OS)),
    optional("vsphereVolume", Struct(&VSPHERE)),
]);

static DISK: Shape = Shape::new(&[omit_zero("fsType", Text), omit_zero("readOnly", Bool)]);

static DISK_WITH_SECRET: Shape = Shape::new(&[
    omit_zero("fsType", Text),
    omit_zero("readOnly", Bool),
    optional("secretRef", Struct(&LOCAL_REFERENCE)),
]);

static AWS_DISK: Shape =
    Shape::new(&[always("volumeID", Text), omit_zero("partition", Int32)]).extending(&DISK);

static AZURE_DISK: Shape = Shape::new(&[
    always("diskName", Text),
    always("diskURI", Text),
    optional("cachingMode", Text).or_text("ReadWrite"),
    optional("fsType", Text).or_text("ext4"),
    always("readOnly", Bool),
    optional("kind", Text).or_text("Shared"),
]);

static AZURE_FILE: Shape = Shape::new(&[
    always("secretName", Text),
    always("shareName", Text),
    omit_zero("readOnly", Bool),
]);

static CEPH_FS: Shape = Shape::new(&[
    omit_zero("monitors", List(&Text)),
    omit_zero("path", Text),
    omit_zero("user", Text),
    omit_zero("secretFile", Text),
    optional("secretRef", Struct(&LOCAL_REFERENCE)),
    omit_zero("readOnly", Bool),
]);

static CINDER: Shape = Shape::new(&[always("volumeID", Text)]).extending(&DISK_WITH_SECRET);

static CSI: Shape = Shape::new(&[
    always("driver", Text),
    optional("readOnly", Bool),
    optional("fsType", Text),
    omit_zero("volumeAttributes", Map(&Text)),
    optional("nodePublishSecretRef", Struct(&LOCAL_REFERENCE)),
]);

static FIBRE_CHANNEL: Shape = Shape::new(&[
    omit_zero("targetWWNs", List(&Text)),
    optional("lun", Int32),
    omit_zero("wwids", List(&Text)),
])
.extending(&DISK);

static FLEX: Shape = Shape::new(&[always("driver", Text), omit_zero("options", Map(&Text))])
    .extending(&DISK_WITH_SECRET);

static FLOCKER: Shape = Shape::new(&[
    omit_zero("datasetName", Text),
    omit_zero("datasetUUID", Text),
]);

static GCE_DISK: Shape =
    Shape::new(&[always("pdName", Text), omit_zero("partition", Int32)]).extending(&DISK);

static GIT_REPO: Shape = Shape::new(&[
    always("repository", Text),
    omit_zero("revision", Text),
    omit_zero("directory", Text),
]);

static GLUSTER_FS: Shape = Shape::new(&[
    always("endpoints", Text),
    always("path", Text),
    omit_zero("readOnly", Bool),
]);

static ISCSI: Shape = Shape::new(&[
    always("targetPortal", Text),
    always("iqn", Text),
    always("lun", Int32),
    omit_zero("iscsiInterface", Text).or_text("default"),
    omit_zero("portals", List(&Text)),
    omit_zero("chapAuthDiscovery", Bool),
    omit_zero("chapAuthSession", Bool),
    optional("initiatorName", Text),
])
.extending(&DISK_WITH_SECRET);

static NFS: Shape = Shape::new(&[
    always("server", Text),
    always("path", Text),
    omit_zero("readOnly", Bool),
]);

static PHOTON_DISK: Shape = Shape::new(&[always("pdID", Text), omit_zero("fsType", Text)]);

static PORTWORX: Shape = Shape::new(&[always("volumeID", Text)]).extending(&DISK);

static QUOBYTE: Shape = Shape::new(&[
    always("registry", Text),
    always("volume", Text),
    omit_zero("readOnly", Bool),
    omit_zero("user", Text),
    omit_zero("group", Text),
    omit_zero("tenant", Text),
]);

static RBD: Shape = Shape::new(&[
    omit_zero("monitors", List(&Text)),
    always("image", Text),
    omit_zero("pool", Text).or_text("rbd"),
    omit_zero("user", Text).or_text("admin"),
    omit_zero("keyring", Text).or_text("/etc/ceph/keyring"),
])
.extending(&DISK_WITH_SECRET);

static SCALE_IO: Shape = Shape::new(&[
    always("gateway", Text),
    always("system", Text),
    optional("secretRef", Struct(&LOCAL_REFERENCE)),
    omit_zero("sslEnabled", Bool),
    omit_zero("protectionDomain", Text),
    omit_zero("storagePool", Text),
    omit_zero("storageMode", Text).or_text("ThinProvisioned"),
    omit_zero("volumeName", Text),
    omit_zero("fsType", Text).or_text("xfs"),
    omit_zero("readOnly", Bool),
]);

static STORAGE_OS: Shape = Shape::new(&[
    omit_zero("volumeName", Text),
    omit_zero("volumeNamespace", Text),
])
.extending(&DISK_WITH_SECRET);

static VSPHERE: Shape = Shape::new(&[
    always("volumePath", Text),
    omit_zero("fsType", Text),
    omit_zero("storagePolicyName", Text),
    omit_zero("storagePolicyID", Text),
]);
