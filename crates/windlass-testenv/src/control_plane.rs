use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::time::Instant;

use tokio::sync::{Mutex, OnceCell};

use crate::access::{Access, Site};
use crate::error::{Context, Result};
use crate::process::Process;
use crate::program::Program;
use crate::proxy::Proxy;
use crate::servers::{self, free_port, retry};
use crate::user::User;

static SHARED: OnceCell<ControlPlane> = OnceCell::const_new();

/// etcd, kube-apiserver, the garbage collector and the namespace controller, on loopback.
///
/// It dereferences to the administrator's [`Access`]. Dropping it stops the servers.
#[derive(Debug)]
pub struct ControlPlane {
    // Fields drop in order: the servers go before the folder that `admin` holds.
    controllers: Mutex<Controllers>,
    api_server: Mutex<Option<Process>>,
    _etcd: Process,
    admin: Access,
    programs: Programs,
    settings: ControlPlaneBuilder,
}

#[derive(Debug)]
struct Controllers {
    process: Option<Process>,
    started: Instant,
}

impl ControlPlane {
    /// The control plane that all tests of this process share, started on first use.
    ///
    /// It works from any runtime, and stops when the process ends.
    pub async fn shared() -> Result<&'static Self> {
        SHARED.get_or_try_init(Self::start).await
    }

    pub(crate) fn is_shared(&self) -> bool {
        SHARED
            .get()
            .is_some_and(|shared| std::ptr::eq(shared, self))
    }

    /// Starts a control plane of your own, for a test that would disturb others.
    pub async fn start() -> Result<Self> {
        Self::builder().start().await
    }

    /// Settings for a control plane of your own.
    pub fn builder() -> ControlPlaneBuilder {
        ControlPlaneBuilder::default()
    }

    /// Starts a fault proxy in front of the API server.
    pub fn proxy(&self) -> Result<Proxy> {
        Proxy::start(&self.admin, None)
    }

    /// A new user with no permissions.
    pub async fn user(&self) -> Result<User> {
        self.service_account("default", &self.site.unique_name("user"))
            .await
    }

    /// The given service account as a user. It is created if it does not exist.
    pub async fn service_account(&self, namespace: &str, name: &str) -> Result<User> {
        User::create(&self.admin, namespace, name).await
    }

    /// The Helm 4 program.
    pub fn helm(&self) -> &Path {
        &self.programs.helm
    }

    /// The Helm 3.19 program, installed on first use. In an assets folder, its name is `helm3`.
    pub async fn helm3(&self) -> Result<PathBuf> {
        Program::HELM_3
            .locate_in(self.settings.assets.as_deref())
            .await
    }

    /// The kubectl program.
    pub fn kubectl(&self) -> &Path {
        &self.programs.kubectl
    }

    /// Makes the garbage collector know every CRD installed so far, which it would otherwise
    /// notice within 30 seconds.
    ///
    /// This restarts it, which only delays other tests. Concurrent calls share a restart.
    pub async fn refresh_garbage_collector(&self) -> Result<()> {
        let asked = Instant::now();
        let mut controllers = self.controllers.lock().await;
        if controllers.process.is_none() || controllers.started < asked {
            *controllers = Controllers {
                process: None,
                started: Instant::now(),
            };
            let start = || servers::controller_manager(&self.programs.controller_manager, self);
            controllers.process = Some(retry(start).await?);
        }
        Ok(())
    }

    /// Kills the API server and starts it again, with the same address and data.
    ///
    /// Every test on this control plane notices, so do not use the shared one.
    pub async fn restart_api_server(&self) -> Result<()> {
        self.stop_api_server().await;
        self.start_api_server().await
    }

    /// Kills the API server, to begin an outage.
    pub async fn stop_api_server(&self) {
        *self.api_server.lock().await = None;
    }

    /// Ends an outage, and waits until the API server is ready.
    pub async fn start_api_server(&self) -> Result<()> {
        let mut server = self.api_server.lock().await;
        if server.is_none() {
            let args = &self.settings.api_server_args;
            let start = || servers::api_server(&self.programs.api_server, self, args);
            *server = Some(retry(start).await?);
        }
        Ok(())
    }
}

impl Deref for ControlPlane {
    type Target = Access;

    fn deref(&self) -> &Access {
        &self.admin
    }
}

/// Settings for a [`ControlPlane`].
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ControlPlaneBuilder {
    assets: Option<PathBuf>,
    kubernetes: Option<&'static str>,
    api_server_args: Vec<String>,
}

impl ControlPlaneBuilder {
    /// Takes programs from `folder` first. Those missing there are found as by [`Program::locate`].
    pub fn assets(mut self, folder: impl Into<PathBuf>) -> Self {
        self.assets = Some(folder.into());
        self
    }

    /// Runs this release, such as `1.34.3`, whatever `WINDLASS_TESTENV_KUBERNETES` says.
    pub fn kubernetes(mut self, version: &'static str) -> Self {
        self.kubernetes = Some(version);
        self
    }

    /// Adds a flag to kube-apiserver's command line.
    pub fn api_server_arg(mut self, arg: impl Into<String>) -> Self {
        self.api_server_args.push(arg.into());
        self
    }

    /// Starts the servers and waits until they work. Cancelling stops them.
    pub async fn start(self) -> Result<ControlPlane> {
        // Boxed, so that the futures of tests stay small.
        Box::pin(self.start_servers()).await
    }

    async fn start_servers(mut self) -> Result<ControlPlane> {
        let programs = Programs::locate(self.assets.as_deref(), self.kubernetes).await?;
        let site = Site::new()?;
        programs.link_clients(&site.folder.path().join("bin"))?;

        let (etcd, url) = retry(|| servers::etcd(&programs.etcd, site.folder.path())).await?;
        self.api_server_args
            .insert(0, format!("--etcd-servers={url}"));
        let (admin, api_server) = retry(|| async {
            let token = site.credentials.admin_token.clone();
            let admin = Access::new(site.clone(), free_port()?, token)?;
            let server = servers::api_server(&programs.api_server, &admin, &self.api_server_args);
            server.await.map(|server| (admin.clone(), server))
        })
        .await
        // Of an etcd that has ended, the API server says only that it gets no answer.
        .or_else(|error| etcd.ensure_running().and(Err(error)))?;

        let plane = ControlPlane {
            controllers: Mutex::new(Controllers {
                process: None,
                started: Instant::now(),
            }),
            api_server: Mutex::new(Some(api_server)),
            _etcd: etcd,
            admin,
            programs,
            settings: self,
        };
        plane.refresh_garbage_collector().await?;
        Ok(plane)
    }
}

#[derive(Debug)]
struct Programs {
    etcd: PathBuf,
    api_server: PathBuf,
    controller_manager: PathBuf,
    helm: PathBuf,
    kubectl: PathBuf,
}

impl Programs {
    async fn locate(assets: Option<&Path>, kubernetes: Option<&'static str>) -> Result<Self> {
        let part = |program| {
            kubernetes
                .into_iter()
                .fold(program, Program::pinned_to)
                .locate_in(assets)
        };
        Ok(Self {
            etcd: Program::ETCD.locate_in(assets).await?,
            api_server: part(Program::API_SERVER).await?,
            controller_manager: part(Program::CONTROLLER_MANAGER).await?,
            helm: Program::HELM.locate_in(assets).await?,
            kubectl: part(Program::KUBECTL).await?,
        })
    }

    fn link_clients(&self, bin: &Path) -> Result<()> {
        use std::os::unix::fs::symlink;
        std::fs::create_dir(bin)
            .and_then(|()| symlink(&self.helm, bin.join("helm")))
            .and_then(|()| symlink(&self.kubectl, bin.join("kubectl")))
            .context(format_args!(
                "cannot link Helm and kubectl into {}",
                bin.display()
            ))
    }
}
