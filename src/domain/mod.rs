//! Plain types that every layer shares. Nothing here does I/O.

mod bug;
mod cause;
mod conditions;
mod digest;
mod dismissal;
mod failure;
mod finding;
mod finding_line;
mod history;
mod invariant;
mod lines_run;
pub mod mutex;
mod notebook;
mod outcome;
pub mod paths;
mod pattern;
mod plan;
mod progress;
mod protocol;
mod revision;
mod scenario;
pub mod spelling;
mod summary;
pub mod text;
mod triage;
mod usage;
mod verdict;
mod witness;

pub use bug::{BugHeading, KnownIssue, Mark, Status, Tracking, by_bug};
pub use cause::{Cause, SourceLine};
pub use conditions::{Conditions, Need, ORDINARY_VOTERS};
pub use digest::digest;
pub use dismissal::Dismissal;
pub use failure::Failure;
pub use finding::{Evidence, Finding, Outline, RunLog, Signature, Source};
pub use finding_line::FindingLine;
pub use history::{Attempt, Candidate, Ending, Iteration};
pub use invariant::{Harm, Invariant};
pub use lines_run::{LinesRun, line_ranges};
pub use notebook::{CodeDigests, Note, Notebook, Resolution, Suspicion};
pub use outcome::{Coverage, Outcome, TRIGGER_VARIABLE, TestCase, TestRun, VIOLATION_MARKER};
pub use pattern::{Pattern, Provenance};
pub use plan::{Action, LibraryOption, Plan, Profile, split_off_negations};
pub use progress::Progress;
pub use protocol::{
    AdapterEntry, IssueTracker, Language, PackageName, Protocol, ProtocolType, TrackerKind,
    names_secret, release,
};
pub use revision::{Blob, GitCommit, GitHead, Layout, Origin, Revision};
pub use scenario::{Category, Fault, Scenario};
pub use summary::{Stopped, Summary, Untested};
pub use triage::{LOG_SAFETY, Severity};
pub use usage::Usage;
pub use verdict::{Check, CheckKind, CheckStatus, Grade, Reviewer, Verdict};
pub use witness::{FuzzInput, ScheduleWitness, TestFile, Witness};
