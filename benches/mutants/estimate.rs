//! Estimates the time to a hit from searches of which some ran out of time.

use std::fmt;

use fastrand::Rng;

const RESAMPLES: usize = 2000;

#[derive(Clone, Copy)]
pub struct Trial {
    pub cpu_seconds: f64,
    pub is_hit: bool,
}

/// One search of one mutant, with each seed.
pub struct Trials(pub Vec<Trial>);

impl Trials {
    pub fn hits(&self) -> usize {
        self.0.iter().filter(|it| it.is_hit).count()
    }

    /// All the time spent, over the hits. No hit counts as one, which flatters the search that
    /// missed.
    pub fn mean_seconds(&self) -> f64 {
        self.0.iter().map(|it| it.cpu_seconds).sum::<f64>() / self.hits().max(1) as f64
    }

    fn resampled(&self, rng: &mut Rng) -> Self {
        Self(self.0.iter().map(|_| self.0[rng.usize(..self.0.len())]).collect())
    }
}

impl fmt::Display for Trials {
    fn fmt(&self, to: &mut fmt::Formatter) -> fmt::Result {
        write!(to, "{} of {} in {:.1} s", self.hits(), self.0.len(), self.mean_seconds())
    }
}

pub fn geometric_mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len() as f64;
    (values.map(f64::ln).sum::<f64>() / count).exp()
}

/// The geometric mean of the first's time over the second's, between the ends of its 95% interval.
/// The bootstrap draws both the mutants and their seeds anew.
pub fn interval(pairs: &[[&Trials; 2]]) -> [f64; 3] {
    let rng = &mut Rng::with_seed(1);
    let mut resample = || {
        geometric_mean(pairs.iter().map(|_| {
            let pair = pairs[rng.usize(..pairs.len())];
            let [first, second] = pair.map(|it| it.resampled(rng).mean_seconds());
            first / second
        }))
    };
    let mut ratios: Vec<f64> = (0..RESAMPLES).map(|_| resample()).collect();
    ratios.sort_by(f64::total_cmp);
    let ratio = geometric_mean(pairs.iter().map(|[a, b]| a.mean_seconds() / b.mean_seconds()));
    [ratios[RESAMPLES / 40], ratio, ratios[RESAMPLES - RESAMPLES / 40]]
}
