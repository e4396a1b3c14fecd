//! Input that is too large or damaged.

use std::process::Command;

use kquota_testkit::objects::{deployment, object, pod};
use serde_json::{Value, json};

use crate::{kquota, run};

/// The limits on memory and CPU time stop a regression from taking the machine with it.
#[test]
fn input_past_a_limit_is_refused() {
    let bomb: String = (1..=60)
        .map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1))
        .collect();
    let cases = [
        ("[".repeat(1_000_000), "nested more than 100 levels"),
        ("[\"]\",".repeat(300_000), "nested more than 100 levels"),
        ("{\"a\":".repeat(300_000), "nested more than 100 levels"),
        ("- ".repeat(200_000), "nested more than 100 levels"),
        (format!("a0: &a0 x\n{bomb}"), "aliases expand this document"),
        (
            format!(
                "a: &a {}\nb: [{}]",
                "x".repeat(100_000),
                "*a,".repeat(100_000)
            ),
            "aliases expand this document",
        ),
        ("a: &a [*a]".into(), "nested more than 100 levels"),
        (format!("a: {}", "x".repeat(33 << 20)), "larger than 32 MiB"),
        (
            format!("[{}]", "{a: 1}, ".repeat(3_900_000)),
            "more than 2000000 keys and values",
        ),
        ("a\n---\n".repeat(250_001), "more than 250000 documents"),
    ];
    let capped = |path: &str, input: &str| {
        let script = "ulimit -v 1048576 2>/dev/null; ulimit -t 60; exec \"$0\" check \"$1\"";
        run(
            Command::new("sh")
                .args(["-c", script, env!("CARGO_BIN_EXE_kquota"), path])
                .env("RAYON_NUM_THREADS", "2"),
            input,
        )
    };
    for (input, want) in cases {
        let result = capped("-", &input);
        assert!(
            result.code == 2 && result.stderr.contains(want),
            "{}: {}",
            &input[..10],
            result.stderr
        );
    }
    let huge = tempfile::NamedTempFile::new().unwrap();
    huge.as_file().set_len(4 << 30).unwrap();
    assert!(
        capped(huge.path().to_str().unwrap(), "")
            .stderr
            .contains("larger than 256 MiB")
    );
}

#[test]
fn input_that_outgrows_the_memory_is_refused_and_the_message_names_the_cure() {
    let data = format!("[{}]", r#"{"a": 1}, "#.repeat(150_000) + "1");
    let input = format!(
        r#"{{"apiVersion": "a.example/v1", "kind": "A", "metadata": {{"name": "a"}}, "spec": {data}}}"#
    );
    let within = |mib| {
        run(
            kquota().args(["check", "-", "--allow-uncounted", "--max-memory", mib]),
            &input,
        )
    };
    let refused = within("100");
    assert_eq!((refused.code, refused.stdout.as_str()), (2, ""));
    let cure = "more than 100 MiB of memory; check it in parts, or raise --max-memory";
    assert!(refused.stderr.contains(cure), "{}", refused.stderr);
    assert_eq!(within("700").code, 0);
}

#[cfg(target_os = "linux")]
#[test]
fn an_allocation_that_the_system_refuses_ends_in_exit_2() {
    let input = format!(r#"{{"a": [{}1]}}"#, r#"{"a": 1}, "#.repeat(600_000));
    let script = "ulimit -v 600000; exec \"$0\" check -";
    let mut command = Command::new("sh");
    command.args(["-c", script, env!("CARGO_BIN_EXE_kquota")]);
    let result = run(command.env("RAYON_NUM_THREADS", "2"), &input);
    assert_eq!(result.code, 2, "{}", result.stderr);
    assert!(
        result.stderr.contains("memory allocation of"),
        "{}",
        result.stderr
    );
}

#[test]
fn an_object_with_very_many_problems_shows_its_errors_and_counts_the_rest() {
    let mut pod = pod("default/p", "1");
    for index in 0..500 {
        pod["spec"][format!("a{index}")] = json!(1);
    }
    pod["spec"]["overhead"] = json!({"cpu": "lots"});
    let result = run(kquota().args(["check", "-"]), pod.to_string());
    assert_eq!(result.code, 2);
    assert!(
        result.stderr.contains("spec.overhead.cpu"),
        "{}",
        result.stderr
    );
    assert!(
        result.stderr.contains("401 more problems"),
        "{}",
        result.stderr
    );
}

/// Every quota with every workload would take gigabytes.
#[test]
fn quotas_that_select_by_label_cost_only_what_they_match() {
    let mut input = Vec::new();
    for index in 0..2_000 {
        input.push(deployment(&format!("default/w{index}"), 2, "1"));
    }
    for index in 0..500 {
        let pods = if index == 7 { 1 } else { 2 };
        let selector = json!({"matchLabels": {"app": format!("w{index}")}});
        let spec =
            json!({"namespaceSelector": {}, "objectSelector": selector, "hard": {"pods": pods}});
        input.push(object(
            "kquota.dev/v1alpha1",
            "ClusterQuota",
            &format!("q{index}"),
            spec,
        ));
    }
    let input = String::from_iter(input.iter().map(Value::to_string));
    let result = run(kquota().args(["check", "-", "--max-memory", "200"]), &input);
    assert_eq!(result.code, 1, "{}", result.stderr);
    assert!(result.stdout.contains("3999 of 4000"), "{}", result.stdout);
}

#[test]
#[ignore = "long: .ci/run runs it"]
fn no_damage_to_a_file_causes_a_crash() {
    let mut rng = fastrand::Rng::with_seed(5);
    let folder = tempfile::tempdir().unwrap();
    let pieces = [
        "",
        "null",
        "[]",
        "{}",
        "-1",
        "1e99",
        "&a ",
        "*a",
        "<<: ",
        "\u{e9}",
        "\n",
        ": ",
        "- ",
        "\"",
        "!x ",
        "~",
        "99999999999",
    ];
    let corpus =
        std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/conformance")).unwrap();
    let mut corpus: Vec<_> = corpus
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().unwrap() == "yaml")
        .collect();
    corpus.sort();
    let mut codes = [0; 3];
    for round in 0..400 {
        let text = std::fs::read_to_string(rng.choice(&corpus).unwrap()).unwrap();
        let mut words: Vec<_> = text.split(' ').collect();
        let damaged = rng.usize(..words.len());
        let newline = words[damaged]
            .contains('\n')
            .then(|| &words[damaged][words[damaged].find('\n').unwrap()..]);
        let replacement = format!(
            "{}{}",
            rng.choice(pieces).unwrap(),
            newline.unwrap_or_default()
        );
        words[damaged] = &replacement;
        let path = folder.path().join("damaged.yaml");
        std::fs::write(&path, words.join(" ")).unwrap();
        let result = run(kquota().arg("check").arg(&path), "");
        assert!(result.code <= 2, "round {round}: {}", result.stderr);
        codes[result.code as usize] += 1;
    }
    assert!(codes.iter().all(|count| *count > 10), "{codes:?}");
}
