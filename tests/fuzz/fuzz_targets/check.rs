//! Any bytes are refused with a message, or give a report in every format.
//!
//! Lines of `===` divide them into the input, the rules, and the previous release.
#![no_main]

use kquota_dryrun::{
    Baseline, Format, Input, Level, Options, ReadOptions, Rules, Severity, Snapshot, Source,
    Wanted, check,
};

const DIVIDER: &[u8] = b"\n===\n";

/// The next part, if any bytes are left.
fn part(rest: &mut &[u8]) -> Vec<Source> {
    if rest.is_empty() {
        return Vec::new();
    }
    let found = rest
        .windows(DIVIDER.len())
        .position(|bytes| bytes == DIVIDER);
    let (part, after) = rest.split_at(found.unwrap_or(rest.len()));
    *rest = after.get(DIVIDER.len()..).unwrap_or_default();
    vec![Source::Bytes("part.yaml".into(), part.into())]
}

fn read(sources: &[Source], options: &ReadOptions) -> Option<Input> {
    let input = Input::read(sources, "default", options, &|_, _| {});
    for finding in input.findings() {
        assert!(!finding.to_string().contains('\n'));
    }
    let mut severities = input.findings().iter().map(|finding| finding.severity());
    severities
        .all(|severity| severity != Severity::Error)
        .then_some(input)
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut rest = bytes;
    let manifests = part(&mut rest);
    let reading = ReadOptions {
        keep_pods: true,
        rules: Rules::read(&part(&mut rest)).unwrap_or_default(),
        ..ReadOptions::default()
    };
    let Some(input) = read(&manifests, &reading) else {
        return;
    };
    Wanted::of(&input);
    input.trial_pods(&Snapshot::for_input(&input));
    let baseline = read(&part(&mut rest), &reading).map_or(Baseline::Empty, Baseline::Previous);

    let options = Options {
        nodes: Some(3),
        // A run that sizes quotas skips some findings, so half of the runs do not.
        size_for: bytes.len().is_multiple_of(2).then_some(Level::Worst),
        is_namespace_guessed: true,
        ..Options::default()
    };
    let report = check(&input, &baseline, &options);
    for format in [
        Format::Json,
        Format::Markdown,
        Format::Junit,
        Format::Github,
        Format::Quota,
    ] {
        report.render(format);
    }
    let table = report.render(Format::Table);
    let last_line = table.lines().last().unwrap();
    let verdict = if report.passed() { "PASS" } else { "FAIL" };
    assert!(last_line.contains(verdict), "{last_line}");
    let is_complete = report
        .render(Format::Json)
        .ends_with("\"uncounted\": []\n}\n");
    assert!(is_complete || !report.passed(), "{last_line}");
});
