//! The HTML pages, and what a user can do with them in a browser.

use std::ffi::OsStr;
use std::fs;

use serde_json::{Value, json};
use vx_backend::TensorAttribute::Transient;
use vxtrace_tests::Rng;
use vxtrace_tests::cli::{Ran, command, run};
use vxtrace_tests::sample::{Recording, WEIGHTS};

use crate::blueprint::{Blueprint, Kind, Operation};
use crate::formats::{HOSTILE, labelled};

/// The page that a command writes.
fn page(scratch: &Recording, arguments: &[&dyn AsRef<OsStr>], code: i32) -> String {
    let path = scratch.beside("page.html");
    run(&[arguments, &[&"--html", &path]].concat()).exits(code);
    fs::read_to_string(path).unwrap()
}

/// The page's content, and the layout of each graph.
fn data(html: &str) -> Value {
    let (_, rest) = html.split_once(r#"type="application/json">"#).unwrap();
    serde_json::from_str(rest.split_once("</script>").unwrap().0).unwrap()
}

/// Opens a page in Chromium, runs `actions` as the body of a function, and returns their result.
fn browse(scratch: &Recording, html: &str, actions: &str) -> Value {
    let path = scratch.beside("driven.html");
    let script = format!(
        "<script>{}\nreport(() => {{ {actions} }});</script>",
        include_str!("user.js")
    );
    fs::write(&path, html.replace("</body>", &(script + "</body>"))).unwrap();
    let mut chromium = command("chromium");
    chromium.args([
        "--headless",
        "--no-sandbox",
        "--disable-background-networking",
        "--window-size=1400,900",
        "--dump-dom",
    ]);
    chromium.arg(format!(
        "--user-data-dir={}",
        scratch.beside("profile").display()
    ));
    let dom = Ran::of(chromium.arg(path)).exits(0).stdout;
    let (_, result) = dom.rsplit_once(r#"<script type="result">"#).expect(&dom);
    serde_json::from_str(result.split_once("</script>").unwrap().0).unwrap()
}

#[test]
fn a_page_holds_the_statements_and_the_values_and_refers_to_nothing_outside() {
    let recording = labelled();
    let html = page(&recording, &[&"show", &recording.trace], 0);
    assert!(
        !html.contains("<img") && !html.contains("href") && html.contains("default-src 'none'")
    );
    let data = data(&html);
    let node = &data[0]["graphs"][0]["nodes"][0];
    assert_eq!(node["facts"][1], json!(["label", HOSTILE]));
    let statements = node["statements"].as_str().unwrap();
    assert!(
        statements.lines().count() == 5
            && statements
                .lines()
                .all(|line| recording.text().contains(line))
    );

    let histogram = |operand: usize| &node["operands"][operand]["histograms"][0];
    let real = WEIGHTS.map(|weight| (f64::from(weight) - 128.0) * 0.25);
    let mean = histogram(1)["mean"].as_f64().unwrap();
    assert!((mean - real.iter().sum::<f64>() / 18.0).abs() < 1e-6);
    assert_eq!(
        (&histogram(1)["least"], &histogram(1)["greatest"]),
        (&json!(-13.0), &json!(15.5))
    );
    let total = |operand| {
        histogram(operand)["counts"]
            .as_array()
            .unwrap()
            .iter()
            .filter_map(Value::as_u64)
            .sum::<u64>()
    };
    assert_eq!([0, 1, 2, 3].map(total), [35, 18, 2, 12]);
}

#[test]
fn data_flows_down_and_no_boxes_overlap() {
    for seed in 0..6 {
        let recording = Blueprint::random(&mut Rng::with_seed(seed)).record(seed);
        let data = data(&page(&recording, &[&"show", &recording.trace], 0));
        let mut places: Vec<(i64, i64)> =
            serde_json::from_value(data[1][0]["nodes"].clone()).unwrap();
        for edge in data[0]["graphs"][0]["edges"].as_array().unwrap() {
            let row = |end: usize| places[edge["ends"][end].as_u64().unwrap() as usize].1;
            assert!(row(0) < row(1));
        }
        places.sort_by_key(|&(x, row)| (row, x));
        assert!(
            places
                .windows(2)
                .all(|pair| pair[0].1 != pair[1].1 || pair[1].0 - pair[0].0 > 200)
        );
    }
}

#[test]
#[ignore = "needs Chromium"]
fn a_click_opens_the_panel_and_hostile_text_stays_text() {
    let recording = labelled();
    let html = page(&recording, &[&"show", &recording.trace], 0);
    let actions = r#"
        click('[data-node="Conv2d_0"] rect');
        const [panel, bars] = [text("aside"), count("aside figure rect")];
        key("ArrowDown");
        return { panel, bars, next: text("aside h2"), nodes: count(".node"), images: count("img") };"#;
    let seen = browse(&recording, &html, actions);
    let panel = seen["panel"].as_str().unwrap();
    assert!(
        [
            HOSTILE,
            "stride[2, 2]",
            "CreateOperation<tim::vx::ops::Conv2d>"
        ]
        .iter()
        .all(|part| panel.contains(part)),
        "{seen}"
    );
    assert_eq!(
        json!([seen["bars"], seen["next"], seen["nodes"], seen["images"]]),
        json!([128, "Relu_0", 4, 0])
    );
}

#[test]
#[ignore = "needs Chromium"]
fn a_diff_of_2000_operations_opens_at_its_change_and_can_be_searched() {
    let original = Blueprint::residual(500);
    let mut changed = original.clone();
    let between = changed.tensor(Transient, 0);
    let inputs = vec![std::mem::replace(
        &mut changed.operations[1501].as_mut().unwrap().inputs[0],
        between,
    )];
    changed.operations.push(Some(Operation {
        kind: Kind::Tanh,
        inputs,
        outputs: vec![between],
    }));
    changed.operations[1901].as_mut().unwrap().kind = Kind::Sigmoid;
    let (a, b) = (original.record(0), changed.record(1));
    let html = page(&a, &[&"diff", &a.trace, &b.trace], 1);
    let actions = r#"
        const first = [text(".node.chosen text"), stroke(".node.chosen rect"), isInView(".node.chosen")];
        click(".entry:nth-of-type(2)");
        const second = [text("aside h2"), stroke('[data-node^="before/"] rect')];
        type("sub_1");
        const found = [text("header output"), text("aside h2")];
        key("Enter");
        found.push(text("aside h2") !== found[1], isInView(".node.chosen"));
        return [first, second, found, count(".node") < 50];"#;
    let (green, red) = ("rgb(31, 157, 85)", "rgb(215, 48, 63)");
    let seen = browse(&a, &html, actions);
    assert_eq!(
        json!([seen[0], seen[1], seen[3]]),
        json!([["Tanh_0", green, true], ["Sigmoid_0", red], true]),
        "{seen}"
    );
    assert!(seen[2][0].as_str().unwrap().ends_with(" of 111"), "{seen}");
    assert_eq!(
        seen[2].as_array().unwrap()[1..],
        [json!("Sub_1"), json!(true), json!(true)]
    );
}
