//! Results on standard output; logs and live progress on standard error.

use std::borrow::Cow;
use std::io::{ErrorKind, IsTerminal, Write};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;
use console::Alignment;
use indicatif::{ProgressBar, ProgressStyle};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;

use crate::domain::{Failure, text};
use crate::services::Services;

/// The live display, which has to make way for each line of the log.
static LIVE: LazyLock<Mutex<ProgressBar>> = LazyLock::new(|| Mutex::new(ProgressBar::hidden()));
static PRINTED: AtomicBool = AtomicBool::new(false);

fn live() -> ProgressBar {
    LIVE.lock().unwrap_or_else(PoisonError::into_inner).clone()
}

/// Prints a result. A reader that has seen enough, such as `head`, is no error.
pub fn print(result: &str) -> Result<()> {
    PRINTED.store(true, Ordering::Relaxed);
    match live().suspend(|| writeln!(std::io::stdout(), "{}", result.trim_end_matches('\n'))) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// Prints `value` under `--json`, and otherwise what `plain` says, made safe for a terminal.
pub fn show(
    json: bool,
    value: &impl serde::Serialize,
    plain: impl FnOnce() -> String,
) -> Result<()> {
    if json { print_json(value) } else { print(&text::printable(&plain())) }
}

pub fn print_json(value: &impl serde::Serialize) -> Result<()> {
    print(&serde_json::to_string(value)?)
}

/// Writes a result to the file that `--output` names.
pub fn write_output(file: &Path, result: &str) -> Result<()> {
    std::fs::write(file, result).map_err(|error| {
        let file = file.display();
        Failure::usage(format!("cannot write {file} ({error}); choose another --output"))
    })
}

pub fn has_printed() -> bool {
    PRINTED.load(Ordering::Relaxed)
}

/// Rows in columns, each as wide as its widest cell. Figures under a heading keep to the right.
pub fn table<const N: usize>(rows: &[[String; N]]) -> String {
    let is_figure = |cell: &str| cell.chars().all(|c| c.is_ascii_digit() || "$%.-".contains(c));
    let columns: [(usize, Alignment); N] = std::array::from_fn(|column| {
        let cells = rows.iter().map(|row| row[column].as_str());
        let width = cells.clone().map(console::measure_text_width).max().unwrap_or(0);
        let figures = rows.len() > 1 && cells.skip(1).all(is_figure);
        (width, if figures { Alignment::Right } else { Alignment::Left })
    });
    let line = |row: &[String; N]| {
        let cells = row
            .iter()
            .zip(columns)
            .map(|(cell, (width, side))| console::pad_str(cell, width, side, None));
        cells.collect::<Vec<Cow<str>>>().join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<String>>().join("\n")
}

pub fn start_logging(verbose: bool) {
    let level = if verbose { Level::DEBUG } else { Level::INFO };
    let lines = tracing_subscriber::fmt::layer()
        .event_format(PlainLine)
        .with_writer(|| Log)
        .log_internal_errors(false);
    tracing_subscriber::registry()
        .with(lines.with_filter(Targets::new().with_target("agora", level)))
        .init();
}

struct PlainLine;

impl<S, N> FormatEvent<S, N> for PlainLine
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, N>,
        mut line: Writer<'_>,
        event: &Event<'_>,
    ) -> std::fmt::Result {
        match *event.metadata().level() {
            Level::ERROR => write!(line, "error: ")?,
            Level::WARN => write!(line, "warning: ")?,
            _ => {}
        }
        context.format_fields(line.by_ref(), event)?;
        writeln!(line)
    }
}

struct Log;

impl Write for Log {
    fn write(&mut self, line: &[u8]) -> std::io::Result<usize> {
        let safe = text::printable(&String::from_utf8_lossy(line));
        live().suspend(|| std::io::stderr().write_all(safe.as_bytes())).map(|()| line.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// Redraws the progress table while it lives. In a pipe there is only the log.
pub struct Live(Option<tokio::task::JoinHandle<()>>);

impl Live {
    pub fn start(services: &Services) -> Self {
        if !std::io::stderr().is_terminal() {
            return Self(None);
        }
        let style = ProgressStyle::with_template("{msg}").expect("a valid template");
        let bar = ProgressBar::new_spinner().with_style(style);
        *LIVE.lock().unwrap_or_else(PoisonError::into_inner) = bar.clone();
        let (services, started) = (services.clone(), Instant::now());
        Self(Some(tokio::spawn(async move {
            while !bar.is_finished() {
                bar.set_message(progress_table(&services, started.elapsed()));
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
        })))
    }
}

impl Drop for Live {
    fn drop(&mut self) {
        if let Some(redraw) = self.0.take() {
            redraw.abort();
            let mut bar = LIVE.lock().unwrap_or_else(PoisonError::into_inner);
            std::mem::replace(&mut *bar, ProgressBar::hidden()).finish_and_clear();
        }
    }
}

fn progress_table(services: &Services, elapsed: Duration) -> String {
    let rows: Vec<[String; 4]> = services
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
            let found =
                if row.findings > 0 { format!("{} found", row.findings) } else { String::new() };
            [name, iteration, text::one_line(&row.stage, 60), found]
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
