//! Errors that decide the exit code.

/// An error whose message names the cause and the next step.
///
/// It travels inside `anyhow::Error`. An error without one counts as the environment's.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Failure {
    /// Wrong usage, configuration or input.
    #[error("{0}")]
    Usage(String),
    /// The toolchain, the sandbox or the machine failed.
    #[error("{0}")]
    Environment(String),
}

impl Failure {
    pub fn usage(message: impl Into<String>) -> anyhow::Error {
        Self::Usage(message.into()).into()
    }

    pub fn environment(message: impl Into<String>) -> anyhow::Error {
        Self::Environment(message.into()).into()
    }

    pub fn is_usage(error: &anyhow::Error) -> bool {
        matches!(error.downcast_ref(), Some(Self::Usage(_)))
    }
}
