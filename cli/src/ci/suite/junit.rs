//! The verdicts as JUnit XML.

use std::time::Duration;

use anyhow::Result;
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::{Ended, Verdict};
use crate::show;

pub fn xml(tests: &[Ended], elapsed: Duration) -> Result<String> {
    let mut suite = TestSuite::new("cufo");
    suite.set_time(elapsed).add_test_cases(tests.iter().map(case));
    let mut report = Report::new("cufo");
    report.set_time(elapsed).add_test_suite(suite);
    Ok(report.to_string()?)
}

fn case(test: &Ended) -> TestCase {
    let mut status = match test.verdict {
        Verdict::Passed => TestCaseStatus::success(),
        Verdict::Failed => TestCaseStatus::non_success(NonSuccessKind::Failure),
        Verdict::Error | Verdict::Cancelled => TestCaseStatus::non_success(NonSuccessKind::Error),
        Verdict::Skipped => TestCaseStatus::skipped(),
    };
    status.set_message(text(test.message.lines().next().unwrap_or_default())).set_description(text(&test.details()));
    let line = |name: &str| text(&show::plain(name));
    let (folder, name) = test.name.rsplit_once('/').unwrap_or((".", &test.name));
    let mut case = TestCase::new(line(name), status);
    case.set_classname(line(folder));
    case.extra.insert("file".into(), line(&test.name).into());
    case.time = test.seconds().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let [output, error] = test.streams.each_ref().map(|it| (!it.is_empty()).then(|| text(it).into()));
    (case.system_out, case.system_err) = (output, error);
    let device = test.result.as_ref().and_then(|result| result.device.as_ref()).map(show::device);
    for (name, value) in [("job", &test.job_id), ("device", &device)] {
        case.add_properties(value.iter().map(|value| (name.to_owned(), line(value))));
    }
    case
}

/// XML cannot hold most control characters or these two, even escaped. The crate would drop a tab.
fn text(text: &str) -> String {
    let text = show::plain_lines(&text.replace("\r\n", "\n"));
    text.replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}").replace('\t', " ")
}
