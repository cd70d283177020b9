//! What all of a worker's task queues and attempts share.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use tokio::runtime::Handle;
use tokio::sync::Semaphore;

use crate::config::Catalog;
use crate::lab::UnpackedTarget;
use crate::services::Services;

pub struct WorkerState {
    pub services: Services,
    pub catalog: Catalog,
    /// The last archive of each target, with its digest.
    pub archives: Mutex<HashMap<String, (String, Arc<UnpackedTarget>)>>,
    /// The error that stopped this worker, such as a refused key.
    pub fatal: Mutex<Option<anyhow::Error>>,
    /// Shared by all task queues.
    pub slots: Semaphore,
    /// The runtime that attempts run on.
    pub threads: Handle,
}
