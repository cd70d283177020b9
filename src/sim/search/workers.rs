//! Works over several connections at once.

use crate::sim::adapter::connection::AdapterConnection;

/// Calls `work` with each connection and its place, each on a thread of its own.
pub fn on_each<T: Send>(
    connections: &mut [AdapterConnection],
    work: impl Fn(usize, &mut AdapterConnection) -> T + Sync,
) -> Vec<T> {
    let Some((first, others)) = connections.split_first_mut() else { return Vec::new() };
    std::thread::scope(|scope| {
        let work = &work;
        let spawn = |(nth, connection)| scope.spawn(move || work(nth, connection));
        let threads: Vec<_> = (1..).zip(others).map(spawn).collect();
        let own = work(0, first);
        let joined = threads
            .into_iter()
            .map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        std::iter::once(own).chain(joined).collect()
    })
}
