//! The table of progress that a terminal shows while a command works.

use std::io::IsTerminal;
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use super::table::table;
use crate::domain::mutex::locked;
use crate::domain::text;
use crate::domain::text::count;
use crate::services::Services;

static SHOWN: LazyLock<Mutex<ProgressBar>> = LazyLock::new(|| Mutex::new(ProgressBar::hidden()));

/// Takes the table off the screen while `write` prints.
pub fn suspend<T>(write: impl FnOnce() -> T) -> T {
    let bar = locked(&SHOWN).clone();
    bar.suspend(write)
}

/// Redraws the progress table while it lives. In a pipe there is only the log.
pub struct ProgressDisplay(Option<tokio::task::JoinHandle<()>>);

impl ProgressDisplay {
    pub fn start(services: &Services) -> Self {
        if !std::io::stderr().is_terminal() {
            return Self(None);
        }
        let style = ProgressStyle::with_template("{msg}").expect("a valid template");
        let bar = ProgressBar::new_spinner().with_style(style);
        *locked(&SHOWN) = bar.clone();
        let (services, started) = (services.clone(), Instant::now());
        Self(Some(tokio::spawn(async move {
            while !bar.is_finished() {
                bar.set_message(progress_table(&services, started.elapsed()));
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
        })))
    }
}

impl Drop for ProgressDisplay {
    fn drop(&mut self) {
        if let Some(redraw) = self.0.take() {
            redraw.abort();
            let mut bar = locked(&SHOWN);
            std::mem::replace(&mut *bar, ProgressBar::hidden()).finish_and_clear();
        }
    }
}

fn progress_table(services: &Services, elapsed: Duration) -> String {
    let rows: Vec<[String; 5]> = services
        .progress
        .rows()
        .into_iter()
        .map(|(name, row)| {
            let total = row.iterations.map_or(String::new(), |total| format!("/{total}"));
            let iteration = if row.iteration > 0 {
                format!("iteration {}{total}", row.iteration)
            } else {
                String::new()
            };
            let found = if row.findings.is_empty() {
                String::new()
            } else {
                format!("{} found", row.findings.len())
            };
            let schedules = count(row.schedules, "schedule").unwrap_or_default();
            [name, iteration, text::one_line(&row.stage, 60), schedules, found]
        })
        .collect();
    let spent = services.model.as_ref().map_or(String::new(), |model| {
        let (usage, budget) = (model.usage(), services.settings.max_budget_usd);
        format!("  {} tokens  ${:.2} of ${budget:.2}", usage.tokens(), usage.cost_usd)
    });
    let seconds = elapsed.as_secs();
    let text = format!("{}\n{}:{:02} elapsed{spent}", table(&rows), seconds / 60, seconds % 60);
    let width = usize::from(console::Term::stderr().size().1).saturating_sub(1);
    let lines = text.lines().map(|line| console::truncate_str(line, width, "…").into_owned());
    text::printable(&lines.collect::<Vec<String>>().join("\n"))
}
