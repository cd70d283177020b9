//! Opens a target's workspaces, with the variables that its language's tools need.

use anyhow::Result;

use crate::lab::Lab;
use crate::lab::target::Target;
use crate::lab::toolchain;
use crate::lab::workspace::Workspace;

impl Lab {
    /// A workspace whose writes are thrown away with it.
    pub async fn workspace(&self, target: &Target) -> Result<Workspace> {
        Workspace::disposable(self, target).await.map(with_toolchain_env)
    }

    /// A workspace whose writes become the target's warm state.
    pub(in crate::lab) fn pristine_workspace(&self, target: &Target) -> Result<Workspace> {
        Workspace::in_place(self, target, false).map(with_toolchain_env)
    }

    /// For a built program. Any number of commands can share it, which an overlay does not allow.
    pub fn read_only_workspace(&self, target: &Target) -> Result<Workspace> {
        Workspace::in_place(self, target, true).map(with_toolchain_env)
    }
}

fn with_toolchain_env(workspace: Workspace) -> Workspace {
    let env = toolchain::of(workspace.target().language()).env(&workspace);
    workspace.with_env(env)
}
