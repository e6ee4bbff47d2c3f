//! The programs that are compared.

use std::{
    env,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};
use windlass_bench::Figures;
use windlass_testenv::{Access, Process};

use crate::Options;

pub(crate) const OURS: &str = "windlass";

#[derive(Clone)]
pub(crate) struct Side {
    pub(crate) name: &'static str,
    pub(crate) program: PathBuf,
}

impl Side {
    pub(crate) fn command(&self, cluster: Option<&Access>, work: &str, count: usize) -> Command {
        let program = &self.program;
        let mut command = cluster.map_or_else(|| Command::new(program), |it| it.command(program));
        command.args([self.name, work, &count.to_string()]);
        command
    }

    pub(crate) async fn measure(
        &self,
        cluster: Option<&Access>,
        work: &str,
        count: usize,
    ) -> Result<Figures> {
        let output = Process::run(&mut self.command(cluster, work, count)).await?;
        Ok(serde_json::from_str(&output)?)
    }
}

/// A peer that is absent is in no list.
pub(crate) struct Sides {
    folder: PathBuf,
    kube: Option<PathBuf>,
    go: Option<PathBuf>,
    helm_operator: Option<PathBuf>,
}

impl Sides {
    /// The Rust programs are beside this one. The Go peer is built there.
    pub(crate) async fn find(options: &Options) -> Result<Self> {
        let folder = env::current_exe()?.with_file_name("");
        let helm_operator = options.helm_operator.as_ref().map(|path| {
            (path.canonicalize()).with_context(|| format!("--helm-operator {}", path.display()))
        });
        Ok(Self {
            helm_operator: helm_operator.transpose()?,
            kube: (!options.alone).then(|| folder.join("kube-side")),
            go: match options.alone {
                true => None,
                false => build_go_peer(&folder).await?,
            },
            folder,
        })
    }

    pub(crate) fn queues(&self, many_workers: bool) -> Vec<Side> {
        let mut sides = self.frameworks();
        sides.retain(|side| !(many_workers && side.name == "kube-runtime"));
        sides.extend(side("client-go", &self.go));
        sides
    }

    pub(crate) fn ours(&self) -> Side {
        let (name, program) = (OURS, self.folder.join("windlass-side"));
        Side { name, program }
    }

    pub(crate) fn frameworks(&self) -> Vec<Side> {
        let sides = [
            Some(self.ours()),
            side("controller-runtime", &self.go),
            side("kube-runtime", &self.kube),
        ];
        sides.into_iter().flatten().collect()
    }

    pub(crate) fn helm_operators(&self) -> Vec<Side> {
        let sides = [
            side(OURS, &Some(self.folder.join("windlass-helm-operator"))),
            side("helm-operator", &self.helm_operator),
        ];
        sides.into_iter().flatten().collect()
    }
}

fn side(name: &'static str, program: &Option<PathBuf>) -> Option<Side> {
    program.clone().map(|program| Side { name, program })
}

async fn build_go_peer(folder: &Path) -> Result<Option<PathBuf>> {
    if Command::new("go").arg("version").output().is_err() {
        eprintln!("Go is not installed, so client-go and controller-runtime are absent");
        return Ok(None);
    }
    let (program, mut build) = (folder.join("go-peer"), Command::new("go"));
    build.current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("go"));
    Process::run(build.args(["build", "-buildvcs=false", "-o"]).arg(&program)).await?;
    Ok(Some(program))
}
