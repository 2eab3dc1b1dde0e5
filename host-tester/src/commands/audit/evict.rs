//! `podfence audit --evict`: show the plan, ask, and carry it out.

use std::time::Duration;

use anyhow::{Result, anyhow};
use podfence_audit::{
    Audit, MisplacedPod,
    eviction::{self, Eviction, Limits, Rehearsal, Status},
};
use podfence_client::Client;
use podfence_policy::settings::Patterns;
use podfence_preview::text::count;

use super::text;
use crate::terminal::{self, Page};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Evict the Pods that are on a wrong Node and can come back on a right one
    #[arg(long, conflicts_with = "dumps")]
    pub evict: bool,
    /// Do not ask for a confirmation
    #[arg(short, long, requires = "evict")]
    yes: bool,
    /// Evict no more Pods than this
    #[arg(long, value_name = "N", default_value = "10")]
    max_evictions: usize,
    /// Evict nothing in these namespaces (`*` is a wildcard); their Pods are still reported
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    pub exclude_namespace: Vec<String>,
    /// Leave a workload alone if a Pod's replacement has not come after this long
    #[arg(long, value_name = "SECONDS", default_value = "120")]
    replacement_timeout: u32,
}

impl Args {
    pub async fn run(
        &self,
        audit: &Audit<'_>,
        misplaced: &[MisplacedPod<'_>],
        excluded: Patterns,
        client: &Client,
        is_for_people: bool,
    ) -> Result<Vec<Eviction>> {
        let show = |page: Page| {
            if is_for_people {
                return page.print();
            }
            page.print_to_stderr();
            Ok(())
        };
        let (limits, rehearsal) = (Limits { excluded, most: self.max_evictions }, Rehearsal { audit, client });
        let mut plan =
            eviction::plan(audit, misplaced, &limits, async |pod, by, next| rehearsal.of(pod, by, next).await).await?;
        show(text::evictions("plan", plan.iter()))?;

        let planned: Vec<_> = (0..plan.len()).filter(|index| plan[*index].status == Status::Planned).collect();
        if planned.is_empty() {
            return Ok(plan);
        }
        match if self.yes { Some(true) } else { confirm(&format!("Evict {}? [y/N]", count(planned.len(), "Pod"))) } {
            Some(true) => {
                eviction::carry_out(client, &mut plan, Duration::from_secs(self.replacement_timeout.into())).await
            }
            Some(false) => planned.iter().for_each(|index| {
                (plan[*index].status, plan[*index].reason) =
                    (Status::Stayed, Some("the plan was not confirmed".into()));
            }),
            None => {
                terminal::error(&anyhow!("nothing was evicted: confirm the plan, or pass --yes"));
                return Ok(plan);
            }
        }
        show(text::evictions("result", planned.iter().map(|index| &plan[*index])))?;
        Ok(plan)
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
