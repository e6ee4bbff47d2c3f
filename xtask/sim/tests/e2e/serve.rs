//! kubectl and Helm against the served simulator.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;
use windlass_testenv::{Process, Program, eventually};

const DEPLOYMENT: &str = "
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: web, image: 'IMAGE'}]}
";

fn serve(kubeconfig: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_windlass-sim-tool"));
    command
        .args(["serve", "--play-workloads", "--kubeconfig"])
        .arg(kubeconfig);
    command
}

struct Served {
    process: Process,
    folder: TempDir,
    kubectl: PathBuf,
}

impl Served {
    async fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let kubeconfig = folder.path().join("kubeconfig");
        let process = Process::spawn(&mut serve(&kubeconfig)).unwrap();
        eventually("the kubeconfig is written", || async {
            kubeconfig.exists()
        })
        .await;
        let kubectl = Program::KUBECTL.locate().await.unwrap();
        Self {
            process,
            folder,
            kubectl,
        }
    }

    fn write(&self, name: &str, text: &str) {
        let path = self.folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    /// With no other environment, the program can find no other cluster.
    async fn run(&self, program: &Path, words: &str) -> Result<String, String> {
        let (mut command, folder) = (Command::new(program), self.folder.path());
        command
            .env_clear()
            .env("HOME", folder)
            .env("KUBECONFIG", folder.join("kubeconfig"));
        let output = Process::run(command.current_dir(folder).args(words.split(' '))).await;
        output.map_err(|error| error.to_string())
    }

    async fn kubectl(&self, words: &str) -> String {
        self.run(&self.kubectl, words).await.unwrap()
    }

    async fn image(&self, namespace: &str) -> String {
        let path = "{.spec.template.spec.containers[0].image}";
        (self.kubectl(&format!("get -n {namespace} deploy web -o jsonpath={path}"))).await
    }
}

#[tokio::test]
async fn kubectl_applies_scales_waits_and_deletes() {
    let served = Served::start().await;
    for image in ["web:1", "web:2"] {
        served.write("web.yaml", &DEPLOYMENT.replace("IMAGE", image));
        served.kubectl("apply -f web.yaml").await;
        assert_eq!(served.image("default").await, image);
    }
    served.kubectl("scale deployment web --replicas=3").await;
    served
        .kubectl("wait deploy/web --for=jsonpath={.status.readyReplicas}=3")
        .await;
    served
        .kubectl("create configmap settings --from-literal=a=b")
        .await;
    assert_eq!(
        served
            .kubectl("get cm settings -o jsonpath={.data.a}")
            .await,
        "b"
    );
    served
        .kubectl("delete deployment web --cascade=foreground")
        .await;
    assert_eq!(
        served
            .kubectl("get deployments,configmaps -o name")
            .await
            .trim(),
        "configmap/settings"
    );

    served.write("web.yaml", &DEPLOYMENT.replace("image:", "imagee:"));
    let typo = served.run(&served.kubectl, "apply -f web.yaml").await;
    assert!(typo.unwrap_err().contains("unknown field"));
    served.write(
        "policy.yaml",
        "{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: a}}",
    );
    let refused = served.run(&served.kubectl, "apply -f policy.yaml").await;
    assert!(
        refused
            .unwrap_err()
            .contains("does not model PodDisruptionBudget")
    );

    served.process.terminate().unwrap();
    assert!(served.process.wait().await.unwrap().success());
    assert!(!served.folder.path().join("kubeconfig").exists());
}

#[tokio::test]
async fn helm_installs_upgrades_rolls_back_and_uninstalls() {
    let (served, helm) = (Served::start().await, Program::HELM.locate().await.unwrap());
    served.write(
        "chart/Chart.yaml",
        "{apiVersion: v2, name: web, version: 1.0.0}",
    );
    served.write(
        "chart/templates/web.yaml",
        &DEPLOYMENT.replace("IMAGE", "{{ .Values.image }}"),
    );
    for (words, image) in [
        (
            "install web ./chart --create-namespace --set image=web:1",
            "web:1",
        ),
        ("upgrade web ./chart --set image=web:2", "web:2"),
        ("rollback web 1", "web:1"),
    ] {
        served
            .run(&helm, &format!("{words} --wait -n shop"))
            .await
            .unwrap();
        assert_eq!(served.image("shop").await, image);
    }
    served
        .run(&helm, "uninstall web --wait -n shop")
        .await
        .unwrap();
    assert_eq!(
        served
            .kubectl("get deployments,secrets -n shop -o name")
            .await,
        ""
    );
}

#[tokio::test]
async fn another_kubeconfig_is_not_replaced() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "clusters: []").unwrap();
    let error = Process::run(&mut serve(file.path())).await.unwrap_err();
    assert!(error.to_string().contains("is not the simulator's"));
    assert_eq!(fs::read_to_string(&file).unwrap(), "clusters: []");
}
