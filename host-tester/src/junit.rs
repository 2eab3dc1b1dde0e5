//! Results as JUnit XML, for CI systems.

use anyhow::Result;
use podfence_model::text::one_line;
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use crate::terminal::{self, Inert};

pub struct Entry {
    pub suite: String,
    pub name: String,
    pub status: Status,
}

pub enum Status {
    Passed,
    Failed(String),
    Broken(String),
}

impl Entry {
    pub fn unreadable(error: &anyhow::Error) -> Self {
        let message = one_line(error);
        Self { suite: "unreadable input".into(), name: message.clone(), status: Status::Broken(message) }
    }
}

pub fn print(entries: &[Entry]) -> Result<()> {
    // XML has no way to hold most control characters, escaped or not.
    let inert = |text: &str| Inert(text).to_string();
    let mut report = Report::new("podfence");
    for entries in entries.chunk_by(|a, b| a.suite == b.suite) {
        let mut suite = TestSuite::new(inert(&entries[0].suite));
        for entry in entries {
            let non_success = |kind, message: &str| {
                let mut status = TestCaseStatus::non_success(kind);
                status
                    .set_message(inert(message.lines().next().unwrap_or_default()))
                    .set_description(message.lines().map(inert).collect::<Vec<_>>().join("\n"));
                status
            };
            let status = match &entry.status {
                Status::Passed => TestCaseStatus::success(),
                Status::Failed(message) => non_success(NonSuccessKind::Failure, message),
                Status::Broken(message) => non_success(NonSuccessKind::Error, message),
            };
            let mut case = TestCase::new(inert(&entry.name), status);
            case.set_classname(inert(&entry.suite));
            suite.add_test_case(case);
        }
        report.add_test_suite(suite);
    }
    terminal::print(&report.to_string()?)
}
