//! `kquota status -o html` in headless Chromium. The pages stay in `target/tmp`, to be looked at.

use std::path::{Path, PathBuf};

use futures::StreamExt;
use kquota_evaluators::Quantity;
use kquota_testkit::objects::{cluster_quota, namespace, pod};
use kquota_testkit::{Browser, eventually};
use serde_json::{Value, json};

use crate::company::Company;
use crate::{kquota, kquota_json};

/// Each part would run a script, load something or break out of its place, if it were markup.
const HOSTILE: &str = "\"'></style></title><script>window.ran=1</script><img src=a.png onerror=window.ran=1>\
    <link rel=stylesheet href=b.css>{{ 1 + 1 }}&amp;\u{202e}";

fn write_page(kubeconfig: &Path, name: &str, arguments: &[&str]) -> PathBuf {
    let (code, page) = kquota(kubeconfig, &[&["status", "-o", "html"], arguments].concat());
    assert_eq!(code, 0, "{page}");
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    std::fs::write(&path, page).unwrap();
    path
}

/// `None` for a figure that is absent, or shown as `-`.
fn amount(figure: &Value) -> Option<Quantity> {
    let text = figure.as_str()?;
    (text != "-").then(|| text.parse().unwrap())
}

/// Compares what the open page shows with the JSON. Every amount of these tests is exact in its unit.
fn compare(browser: &mut Browser, report: &Value) {
    let shown = browser.evaluate(include_str!("status_page.js"));
    let shown = shown.as_array().unwrap();
    let quotas = report["quotas"].as_array().unwrap();
    assert_eq!(shown.len(), quotas.len());
    for quota in quotas {
        let section = shown.iter().find(|it| it["name"] == quota["name"]).unwrap();
        let waiting = quota["waiting"].as_array().into_iter().flatten();
        assert_eq!(
            section["waiting"],
            Value::from_iter(waiting.map(|it| it["workload"].clone()))
        );
        for name in quota["hard"].as_object().unwrap().keys() {
            compare_chart(&section["charts"][name], quota, name);
        }
    }
}

fn compare_chart(chart: &Value, quota: &Value, name: &str) {
    let place = format!("{name} of {}: {chart}", quota["name"]);
    let hard = amount(&quota["hard"][name]).unwrap();
    let assert_drawn = |pixels: &Value, amount: Option<Quantity>| {
        let want = amount
            .unwrap_or_default()
            .times(chart["drawn"]["hard"].as_u64().unwrap())
            .holds(hard);
        assert!(
            pixels.as_u64().unwrap_or(0).abs_diff(want) <= 2,
            "{want} pixels in {place}"
        );
    };
    assert!(chart["drawn"]["hard"].as_u64() > Some(200), "{place}");
    for field in ["used", "hard", "granted", "surge"] {
        assert_eq!(
            amount(&chart[field]),
            amount(&quota[field][name]),
            "{field} in {place}"
        );
    }
    for field in ["granted", "surge"] {
        assert_drawn(&chart["drawn"][field], amount(&quota[field][name]));
    }

    let parts = quota["members"]
        .as_array()
        .or(quota["namespaces"].as_array())
        .unwrap();
    let mut total = Quantity::ZERO;
    for row in chart["rows"].as_array().unwrap() {
        let used = amount(&row["cells"][0]);
        assert_drawn(
            &chart["drawn"]["used"][row["letter"].as_str().unwrap()],
            used,
        );
        total = total + used.unwrap();
        if row["name"] == "all others" {
            continue;
        }
        let part = parts.iter().find(|it| it["name"] == row["name"]).unwrap();
        for (column, field) in ["used", "floor", "hard", "available"]
            .into_iter()
            .enumerate()
        {
            assert_eq!(
                amount(&row["cells"][column]),
                amount(&part[field][name]),
                "{field} in {place}"
            );
        }
        let marks = [("floor", "floor"), ("hard", "cap")].into_iter();
        let marks = marks
            .filter(|(field, _)| !part[field][name].is_null())
            .map(|(_, mark)| mark);
        assert_eq!(row["marks"], Value::from_iter(marks), "{place}");
    }
    assert_eq!(Some(total), amount(&quota["used"][name]), "{place}");
}

/// On a phone nothing is wider than the screen. Dark mode is dark, and a print of it is not.
fn check_media(browser: &mut Browser) {
    let screen = |width: u32| json!({"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false});
    browser.call("Emulation.setDeviceMetricsOverride", screen(360));
    let overflow = "[document.documentElement, ...document.querySelectorAll('article')].filter(it => it.scrollWidth > it.clientWidth).length";
    assert_eq!(browser.evaluate(overflow), 0);
    browser.call("Emulation.setDeviceMetricsOverride", screen(1280));

    for (media, scheme, ink) in [
        ("screen", "dark", "rgb(232, 235, 240)"),
        ("print", "dark", "rgb(26, 31, 41)"),
        ("screen", "light", "rgb(26, 31, 41)"),
    ] {
        let features = json!([{"name": "prefers-color-scheme", "value": scheme}]);
        browser.call(
            "Emulation.setEmulatedMedia",
            json!({"media": media, "features": features}),
        );
        assert_eq!(
            browser.evaluate("getComputedStyle(document.body).color"),
            ink,
            "{media} {scheme}"
        );
    }
}

fn check_page(browser: &mut Browser, kubeconfig: &Path, name: &str, quotas: usize) {
    let (_, report) = kquota_json(kubeconfig, &["status", "--members"]);
    assert_eq!(report["quotas"].as_array().unwrap().len(), quotas);
    assert_eq!(browser.open(&write_page(kubeconfig, name, &[])), [""; 0]);
    check_media(browser);
    compare(browser, &report);
}

/// 297 further quotas. The first has more members than get a row of their own.
async fn add_quotas(company: &Company) {
    let client = &company.plane.client;
    let add = async |index: usize| {
        let name = format!("unit-{index:03}");
        let mut quota = cluster_quota(
            &name,
            json!({"requests.cpu": if index == 0 { "200" } else { "10" }}),
        );
        quota["spec"]["enforcement"] = json!("Audit");
        quota["spec"]["shares"] =
            json!({"members": {format!("{name}-0"): {"floor": {"requests.cpu": "4"}}}});
        for member in 0..if index == 0 { 30 } else { 1 + index % 2 } {
            let own = format!("{name}-{member}");
            let cpu = format!("{}m", 250 * ((index * 7 + member * 3) % 20 + 1));
            client
                .create([namespace(&own, &name), pod(&format!("{own}/main"), &cpu)])
                .await;
        }
        quota
    };
    let quotas: Vec<_> = futures::stream::iter(0..297)
        .map(add)
        .buffered(8)
        .collect()
        .await;
    client.create(quotas.clone()).await;
    for quota in &quotas {
        client.wait_until_ready(quota).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium: .ci/run runs it"]
async fn the_page_shows_the_figures_of_the_json_with_3_quotas_and_with_300() {
    let company = Company::start().await;
    let mut browser = Browser::start();
    let kubeconfig = &company.plane.kubeconfig;
    check_page(&mut browser, kubeconfig, "quotas-3.html", 3);
    let overview = "Array.from(document.querySelectorAll('.overview li'), it => it.innerText.replace(/\\s+/g, ' '))";
    let want = [
        "100% search in retail 20 of 20 requests.cpu",
        "91% vision in research 11 of 12 requests.nvidia.com/gpu",
        "75% research 12 of 16 requests.nvidia.com/gpu",
        "87% ads in retail 14Gi of 16Gi requests.memory",
        "75% speech in research 3 of 4 requests.nvidia.com/gpu",
        "1 search in retail Deployment/indexer",
    ];
    assert_eq!(browser.evaluate(overview), json!(want));
    assert_eq!(
        browser.evaluate("document.querySelector('.grants b').innerText"),
        "Winter sale"
    );

    // A tenant's page has its own team, and the others only as a sum.
    company.plane.account("tenant", &["kquota-tenant"]).await;
    let tenant = company.plane.kubeconfig_of("default", "tenant").await;
    let own = async || {
        kquota(&tenant, &["status", "-n", "index", "-o", "html"])
            .1
            .contains("Deployment&#x2f;indexer")
    };
    eventually(true, own).await;
    let page = std::fs::read_to_string(write_page(&tenant, "quotas-tenant.html", &["-n", "index"]))
        .unwrap();
    for secret in ["checkout", "cart", "campaigns", "research", "Winter"] {
        assert!(!page.contains(secret), "{secret}");
    }

    add_quotas(&company).await;
    check_page(&mut browser, kubeconfig, "quotas-300.html", 300);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium: .ci/run runs it"]
async fn a_hostile_name_stays_text_even_without_the_pages_security_policy() {
    let Company {
        replica,
        retail,
        sale,
        plane,
    } = Company::start().await;
    let client = &plane.client;
    // No label can hold such a name, but whoever may write a status can put one anywhere in it.
    drop(replica);
    client
        .patch(&sale, "", json!({"spec": {"reason": HOSTILE}}))
        .await
        .unwrap();
    let mut status = client.read(&retail).await["status"].take();
    status["surging"] = status["waiting"].clone();
    let fields = [
        "members/0/name",
        "grants/0/name",
        "conditions/0/message",
        "waiting/0/workload",
        "waiting/0/namespace",
        "surging/0/member",
    ];
    for field in fields {
        *status.pointer_mut(&format!("/{field}")).unwrap() = HOSTILE.into();
    }
    status["conditions"][0]["status"] = json!("False");
    status["members"][1]["used"][HOSTILE] = json!("1");
    client
        .patch(&retail, "/status", json!({"status": status}))
        .await
        .unwrap();
    let page = write_page(&plane.kubeconfig, "quotas-hostile.html", &[]);

    let mut browser = Browser::start();
    browser.call("Page.setBypassCSP", json!({"enabled": true}));
    let harm = "[window.ran ?? 0, document.querySelectorAll('script, img, [onerror], [rel=stylesheet]').length]";
    assert_eq!(browser.open(&page), [""; 0]);
    assert_eq!(browser.evaluate(harm), json!([0, 0]));
    let as_text = HOSTILE.replace('\u{202e}', "\\u202e");
    for place in [
        ".trouble",
        ".resource",
        "tbody th",
        ".waiting b",
        ".surging li",
        ".grants b",
        ".grants small",
    ] {
        let texts =
            format!("Array.from(document.querySelectorAll('{place}'), it => it.innerText).join()");
        assert!(
            browser
                .evaluate(&texts)
                .as_str()
                .unwrap()
                .contains(&as_text),
            "{place}"
        );
    }
    check_media(&mut browser);

    // The same checks notice the name as markup.
    let unescaped = plane.folder().join("unescaped.html");
    std::fs::write(
        &unescaped,
        std::fs::read_to_string(&page).unwrap() + HOSTILE,
    )
    .unwrap();
    assert_eq!(browser.open(&unescaped).len(), 2);
    assert_eq!(browser.evaluate(harm), json!([1, 3]));
}
