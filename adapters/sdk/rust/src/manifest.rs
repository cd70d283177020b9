//! What an adapter offers to the search.

/// The option that the SDK adds in the leaderless family. An adapter numbers its own from 1.
pub(crate) const SEVERAL_KEYS: (u8, &str, &str) = (0, "several_keys", "writes to three keys");

/// Stored schedules hold these numbers, so a number must keep its meaning.
#[derive(Debug, Clone, Default)]
pub struct Manifest {
    /// `"raft"`, `"leaderless"`, or `None` for the shared checks alone.
    pub family: Option<&'static str>,
    /// Numbered from 1 to 31.
    pub messages: Vec<(u8, &'static str)>,
    /// A node starts in state 0. Schedules look for the state named `leader`.
    pub states: Vec<(u8, &'static str)>,
    /// Each with a number from 0 to 31, a name and a description.
    pub options: Vec<(u8, &'static str, &'static str)>,
    pub operations: Vec<Operation>,
    /// The stages that can be slowed down.
    pub stages: u8,
    /// Allows changes of several nodes at once.
    pub joint_changes: bool,
    /// A membership takes effect before it is decided.
    pub members_on_append: bool,
    /// Only a leader serves reads.
    pub leader_reads: bool,
    /// Nodes report their logs, for all of Raft's rules.
    pub logs: bool,
    /// Bounds how long a leader may lead without hearing from a quorum.
    pub lease_ticks: u32,
    /// The bits of `Setup::options` that every new schedule sets. A correction of the adapter goes
    /// behind one, so that stored schedules replay as they did.
    pub always_on: u32,
    /// A bit for each option under which time passes on all nodes together.
    pub one_clock: u32,
    /// A bit for each option that ordinary deployments have on.
    pub usual: u32,
    /// The library's own warnings, under `lost_request` or `joint_exit`.
    pub caveats: Vec<(&'static str, &'static str)>,
    /// Roughly how many schedules run in a CPU-second. It sizes the search's budgets.
    pub speed: u32,
}

/// The operations that an adapter need not support.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Duplicate,
    Crash,
    CrashInWrite,
    Elapse,
    Read,
    Change,
    Transfer,
    Compact,
    Unreachable,
    RequestSnapshot,
    ForgetLeader,
    Campaign,
    RetryRead,
    Combine,
}

impl Operation {
    fn name(self) -> &'static str {
        match self {
            Self::Duplicate => "duplicate",
            Self::Crash => "crash",
            Self::CrashInWrite => "crash_in_write",
            Self::Elapse => "elapse",
            Self::Read => "read",
            Self::Change => "change",
            Self::Transfer => "transfer",
            Self::Compact => "compact",
            Self::Unreachable => "unreachable",
            Self::RequestSnapshot => "request_snapshot",
            Self::ForgetLeader => "forget_leader",
            Self::Campaign => "campaign",
            Self::RetryRead => "retry_read",
            Self::Combine => "combine",
        }
    }
}

impl Manifest {
    pub(crate) fn leader_state(&self) -> Option<u8> {
        self.states.iter().find(|(_, name)| *name == "leader").map(|&(number, _)| number)
    }

    pub(crate) fn is_leaderless(&self) -> bool {
        self.family == Some("leaderless")
    }

    /// Rust quotes printable text as JSON does, which spares every adapter's build a dependency.
    pub(crate) fn to_json(&self) -> String {
        let object = |entries: Vec<String>| format!("{{{}}}", entries.join(","));
        let names = |list: &[(u8, &str)]| {
            object(list.iter().map(|(number, name)| format!("\"{number}\":{name:?}")).collect())
        };
        let keys = self.is_leaderless().then_some(&SEVERAL_KEYS);
        let options = self.options.iter().chain(keys).map(|(number, name, description)| {
            format!("\"{number}\":{{\"name\":{name:?},\"description\":{description:?}}}")
        });
        let operations: Vec<&str> = self.operations.iter().map(|it| it.name()).collect();
        let caveats = self.caveats.iter().map(|(name, text)| format!("{name:?}:{text:?}"));
        let mut entries = vec![
            format!("\"messages\":{}", names(&self.messages)),
            format!("\"states\":{}", names(&self.states)),
            format!("\"options\":{}", object(options.collect())),
            format!("\"operations\":{operations:?}"),
            format!("\"stages\":{}", self.stages),
            format!("\"joint_changes\":{}", self.joint_changes),
            format!("\"members_on_append\":{}", self.members_on_append),
            format!("\"leader_reads\":{}", self.leader_reads),
            format!("\"logs\":{}", self.logs),
            format!("\"lease_ticks\":{}", self.lease_ticks),
            format!("\"always_on\":{}", self.always_on),
            format!("\"one_clock\":{}", self.one_clock),
            format!("\"usual\":{}", self.usual),
            format!("\"caveats\":{}", object(caveats.collect())),
            format!("\"speed\":{}", self.speed),
        ];
        entries.extend(self.family.map(|family| format!("\"family\":{family:?}")));
        object(entries)
    }
}
