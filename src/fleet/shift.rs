//! One attempt at an iteration on a worker: the local hunt, on a borrowed memory and ledger.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::line::Line;
use super::locked;
use super::message::{self, Ask, Delivery, Order, Setback};
use super::roll::Skill;
use super::worker::Bench;
use crate::domain::{Ending, Scenario, Source};
use crate::hunt::{FollowUp, Harvest, Hunt, HuntOptions, Hunter};
use crate::lab::Unpacked;
use crate::model::ModelError;
use crate::services::Services;

pub enum Handed {
    In,
    /// For another worker to do.
    Back,
}

pub struct Shift {
    bench: Arc<Bench>,
    line: Arc<Line>,
    /// Cancelled by the coordinator, through Temporal, and by this worker's own Ctrl+C.
    pub stop: CancellationToken,
}

impl Shift {
    pub fn new(bench: Arc<Bench>, line: Arc<Line>) -> Self {
        Self { stop: bench.services.stop.child_token(), bench, line }
    }

    pub async fn run(&self) -> Result<Handed> {
        let order: Order = self.line.fetch(|piece| Ask::Order { piece }).await?;
        tracing::info!("{}: starting an iteration", order.repo);
        let nothing = || Harvest::new(&order.repo, Source::Agent, None);
        let home = tempfile::Builder::new().prefix("agora-shift-").tempdir()?;
        let opened = self.stop.run_until_cancelled(self.open(&order, home.path())).await;
        let (harvest, result) = match opened {
            Some(Ok((hunt, _code))) => self.hunt(&hunt, &order).await,
            Some(Err(error)) => (nothing(), Err(error)),
            None => (nothing(), Ok(())),
        };
        let is_unfinished = harvest.record.ending == Ending::Stopped && harvest.judged.is_empty();
        if self.bench.services.stop.is_cancelled() && is_unfinished {
            self.line.call(Ask::Report { scenario: None }).await?;
            return Ok(Handed::Back);
        }
        let (ending, error) = (harvest.record.ending.to_string(), result.err());
        tracing::info!("{}: {}", order.repo, error.as_ref().map_or(ending, |it| format!("{it:#}")));
        let delivery = Delivery { harvest, setback: error.as_ref().map(Setback::of) };
        let delivered = self.deliver(&delivery).await;
        if let Some(error) = error.filter(|it| it.downcast_ref().is_some_and(ModelError::is_fatal))
        {
            *locked(&self.bench.fatal) = Some(error);
            self.bench.services.stop.cancel();
        }
        delivered.map(|()| Handed::In)
    }

    async fn open(&self, order: &Order, home: &std::path::Path) -> Result<(Hunt, Arc<Unpacked>)> {
        let own = &self.bench.services;
        let memory = own.memory.moved_to(home);
        memory.plant(&order.repo, &order.memory)?;
        let model = own.model.as_ref().filter(|_| order.skill == Skill::Agents);
        let model = model.map(|model| model.drawing_on(self.line.clone()));
        let services = Services { memory, model, stop: self.stop.clone(), ..own.clone() };
        let code = self.code(order).await?;
        let (focus, sim_seed) = (order.focus.clone(), Some(order.sim_seed));
        let options = HuntOptions { focus, sim_seed, ..HuntOptions::default() };
        Ok((Hunt::open(&services, &code.spec, &options).await?, code))
    }

    async fn code(&self, order: &Order) -> Result<Arc<Unpacked>> {
        let Bench { services, catalog, parcels, .. } = &*self.bench;
        let known = locked(parcels).get(&order.repo).cloned();
        if let Some((_, code)) = known.filter(|(digest, _)| *digest == order.parcel) {
            return Ok(code);
        }
        let parcel = self.line.fetch(|piece| Ask::Parcel { piece }).await?;
        let code = Arc::new(services.lab.unpack(parcel, catalog)?);
        locked(parcels).insert(order.repo.clone(), (order.parcel.clone(), code.clone()));
        Ok(code)
    }

    async fn hunt(&self, hunt: &Hunt, order: &Order) -> (Harvest, Result<()>) {
        let others: Vec<Arc<Scenario>> = order.under_way.iter().cloned().map(Arc::new).collect();
        hunt.scenarios_in_flight().extend(others.iter().cloned());
        let follow_up =
            order.follow_up.as_ref().map(|(parent, angle)| FollowUp { parent, angle: *angle });
        tokio::select! {
            reaped = hunt.harvest(follow_up.as_ref()) => reaped,
            never = self.report(hunt, others.len()) => match never {},
        }
    }

    /// Keeps the coordinator told of the scenario, and of what each request really cost.
    async fn report(&self, hunt: &Hunt, others: usize) -> Infallible {
        let mut told = (0, None);
        loop {
            tokio::time::sleep(Duration::from_millis(500)).await;
            let own =
                hunt.scenarios_in_flight().get(others).map(|own| Box::new(Scenario::clone(own)));
            let news = (self.line.settlements(), own);
            if news != told
                && self.line.call(Ask::Report { scenario: news.1.clone() }).await.is_ok()
            {
                told = news;
            }
        }
    }

    async fn deliver(&self, delivery: &Delivery) -> Result<()> {
        for piece in
            message::cut(&self.bench.services.memory.scrub(&serde_json::to_string(delivery)?))
        {
            self.line.call(Ask::Deliver(piece)).await?;
        }
        Ok(())
    }
}
