//! The connection to a Temporal server.

use std::time::Duration;

use anyhow::Result;
use temporalio_client::{Client, ClientOptions, Connection, ConnectionOptions, TlsOptions};
use temporalio_common::worker::WorkerDeploymentOptions;
use temporalio_sdk::{Runtime, Worker, WorkerOptions};
use url::Url;

use super::worker_discovery;
use crate::domain::{Failure, text};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(7);
const DEFAULT_PORT: u16 = 7233;

pub struct Temporal {
    pub(super) client: Client,
    runtime: Runtime,
}

impl Temporal {
    /// `address` is `[http[s]://]HOST[:PORT][/NAMESPACE]`.
    pub async fn connect(address: &str) -> Result<Self> {
        let (url, namespace) = parse(address)?;
        let connect = async {
            let options = ConnectionOptions::new(url.clone())
                .identity(worker_discovery::own_name())
                .maybe_tls_options((url.scheme() == "https").then(TlsOptions::default));
            let connection = Connection::connect(options.build()).await?;
            let client = Client::new(connection, ClientOptions::new(&namespace).build())?;
            worker_discovery::list_workers(&client).await.map(|_| client)
        };
        let why = match tokio::time::timeout(CONNECT_TIMEOUT, connect).await {
            Ok(Ok(client)) => {
                return Ok(Self {
                    client,
                    runtime: Runtime::from_current_tokio(Default::default())?,
                });
            }
            Ok(Err(error)) => {
                text::one_line(error.root_cause().to_string().trim_end_matches('.'), 200)
            }
            Err(_) => format!("no answer in {} seconds", CONNECT_TIMEOUT.as_secs()),
        };
        Err(Failure::environment(format!(
            "cannot reach the Temporal server at {url}{namespace}: {why}. Check --temporal, or \
             start a server with `temporal server start-dev`"
        )))
    }

    pub(super) fn poller(&self, options: WorkerOptions) -> Result<Worker> {
        Ok(Worker::new(&self.runtime, self.client.clone(), options)?)
    }
}

/// Without this, the SDK hashes the whole executable to name the build.
pub fn deployment() -> WorkerDeploymentOptions {
    WorkerDeploymentOptions::from_build_id(worker_discovery::VERSION.to_owned())
}

fn parse(address: &str) -> Result<(Url, String)> {
    let address = address.trim();
    let whole =
        if address.contains("://") { address.to_owned() } else { format!("http://{address}") };
    let is_plain = |url: &Url| {
        matches!(url.scheme(), "http" | "https")
            && url.username().is_empty()
            && url.password().is_none()
    };
    let mut url = Url::parse(&whole).ok().filter(is_plain).ok_or_else(|| {
        Failure::usage("--temporal takes an address with no password, such as localhost:7233")
    })?;
    if !address.contains("://") && url.port().is_none() && !address.contains(":80") {
        let _ = url.set_port(Some(DEFAULT_PORT));
    }
    let namespace = Some(url.path().trim_matches('/')).filter(|path| !path.is_empty());
    let namespace = namespace.unwrap_or("default").to_owned();
    url.set_path("");
    Ok((url, namespace))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_needs_only_its_host() {
        let parsed =
            |address| parse(address).map(|(url, namespace)| format!("{url}{namespace}")).ok();
        assert_eq!(parsed(" box ").unwrap(), "http://box:7233/default");
        assert_eq!(parsed("[::1]:9/").unwrap(), "http://[::1]:9/default");
        assert_eq!(parsed("HTTPS://box/team").unwrap(), "https://box/team");
        assert_eq!(["", "ftp://box", "me:secret@box", "box:port"].map(parsed), [const { None }; 4]);
    }
}
