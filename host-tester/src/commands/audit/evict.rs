//! `podfence audit --evict`: show the plan, ask, and carry it out.

use std::{pin::pin, time::Duration};

use anyhow::{Result, anyhow};
use podfence_client::{Client, stop_signal};
use podfence_model::text::count;
use podfence_ops::{
    audit::{Audit, MisplacedPod},
    eviction::{self, Event, Eviction, Evictor, Limits, Rehearsal, Status},
};
use podfence_policy::settings::Patterns;

use super::text;
use crate::terminal::{self, Page};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Evict the Pods that are on a wrong Node and can come back on a right one
    #[arg(long, conflicts_with = "dumps")]
    pub evict: bool,
    /// Also evict Pods with an emptyDir, whose content is lost
    #[arg(long, requires = "evict")]
    evict_local_storage: bool,
    /// Do not ask for a confirmation
    #[arg(short, long, requires = "evict")]
    yes: bool,
    /// Evict no more Pods than this
    #[arg(long, value_name = "N", default_value = "10")]
    max_evictions: usize,
    /// Evict nothing in these namespaces (`*` is a wildcard); their Pods are still reported
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    pub exclude_namespace: Vec<String>,
    /// Leave a workload alone if it is still short of a Pod after this long
    #[arg(long, value_name = "SECONDS", default_value = "120")]
    replacement_timeout: u32,
}

/// What became of each misplaced Pod.
#[derive(Default)]
pub struct Evictions {
    pub all: Vec<Eviction>,
    /// Whether the run ended before its work was done.
    pub is_cut_short: bool,
}

struct Run<'r, 'a> {
    rehearsal: Rehearsal<'r, 'a>,
    limits: Limits,
    is_for_people: bool,
}

impl Args {
    pub async fn run(
        &self,
        audit: &Audit<'_>,
        misplaced: &[MisplacedPod<'_>],
        excluded: Patterns,
        client: &Client,
        is_for_people: bool,
    ) -> Result<Evictions> {
        let limits = Limits { excluded, most: self.max_evictions, may_lose_empty_dirs: self.evict_local_storage };
        let run = Run { rehearsal: Rehearsal { audit, client }, limits, is_for_people };
        let mut all = run.plan(&Vec::from_iter(misplaced), 0).await?;
        let planned = all.iter().filter(|eviction| eviction.status == Status::Planned).count();
        if planned == 0 {
            return Ok(Evictions { all, is_cut_short: false });
        }
        let cut_short =
            match if self.yes { Some(true) } else { confirm(&format!("Evict {}? [y/N]", count(planned, "Pod"))) } {
                None => Some(anyhow!("nothing was evicted: confirm the plan, or pass --yes")),
                Some(false) => {
                    run.leave_the_rest(&mut all, "the plan was not confirmed");
                    None
                }
                Some(true) => {
                    let stop = pin!(stop_signal()?);
                    let outcome = tokio::select! {
                        outcome = self.carry_out(&run, misplaced, &mut all) => outcome,
                        () = stop => Err(anyhow!("the run was interrupted")),
                    };
                    outcome.err().map(|error| {
                        run.leave_the_rest(&mut all, "the run ended early");
                        let done = all.iter().filter(|eviction| eviction.counts_as_done());
                        let names: Vec<_> = done.map(|it| format!("{}/{}", it.namespace, it.pod)).collect();
                        let list = if names.is_empty() { String::new() } else { format!(" ({})", names.join(", ")) };
                        error.context(format!("stopped after evicting {}{list}", count(names.len(), "Pod")))
                    })
                }
            };
        Ok(Evictions { all, is_cut_short: cut_short.inspect(terminal::error).is_some() })
    }

    /// Unattended, Pods that cannot move give their places in the plan to others. They would fill it every night.
    async fn carry_out(&self, run: &Run<'_, '_>, misplaced: &[MisplacedPod<'_>], all: &mut [Eviction]) -> Result<()> {
        let evictor = Evictor {
            client: run.rehearsal.client,
            patience: Duration::from_secs(self.replacement_timeout.into()),
            may_lose_empty_dirs: self.evict_local_storage,
            report: &|event| run.report(event),
        };
        while all.iter().any(|eviction| eviction.status == Status::Planned) {
            run.show(text::heading("result"));
            evictor.carry_out(all).await;
            let done = all.iter().filter(|eviction| eviction.counts_as_done()).count();
            if self.yes && done < self.max_evictions {
                let (waiting, pods): (Vec<_>, Vec<_>) =
                    all.iter_mut().zip(misplaced).filter(|(eviction, _)| eviction.is_over_limit).unzip();
                waiting.into_iter().zip(run.plan(&pods, done).await?).for_each(|(old, new)| *old = new);
            }
        }
        Ok(())
    }
}

impl Run<'_, '_> {
    async fn plan(&self, misplaced: &[&MisplacedPod<'_>], done: usize) -> Result<Vec<Eviction>> {
        let rehearsal = &self.rehearsal;
        let plan = eviction::plan(rehearsal.audit, misplaced, &self.limits, done, async |pod, by, next| {
            rehearsal.of(pod, by, next).await
        });
        let plan = plan.await?;
        self.show(
            plan.first().map(|_| text::heading("plan")).into_iter().chain(plan.iter().map(text::eviction)).collect(),
        );
        Ok(plan)
    }

    fn leave_the_rest(&self, all: &mut [Eviction], reason: &str) {
        for eviction in all.iter_mut().filter(|eviction| eviction.status == Status::Planned) {
            eviction.settle(Status::Stayed, Some(reason.into()));
            self.show(text::eviction(eviction));
        }
    }

    fn report(&self, event: Event) {
        match event {
            Event::Settled(eviction) => self.show(text::eviction(eviction)),
            Event::Waiting(reason) => self.show(text::waiting(&reason)),
        }
    }

    /// A report that cannot be written is no reason to leave a workload half moved.
    fn show(&self, page: Page) {
        if self.is_for_people { drop(page.print()) } else { page.print_to_stderr() }
    }
}

/// `None` if there is nobody to answer.
fn confirm(question: &str) -> Option<bool> {
    eprint!("{question} ");
    let answer = std::io::stdin().lines().next().and_then(Result::ok);
    if answer.is_none() {
        eprintln!();
    }
    answer.map(|answer| matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}
