use tripline_test_mocks::Sheets;

use super::*;

const ID: &str = "1Bxi-MVs0_XRA";

fn wanted(mock: &Sheets, mut filter: Value) -> Subscription {
    filter.as_object_mut().unwrap().entry("spreadsheet").or_insert(ID.into());
    subscription("sheets", mock.token_fields(), "row.added", filter)
}

/// Sets the sheet to `rows`, whose cells are split by commas, and gives the new orders.
async fn after(mock: &Sheets, poll: &mut Poll, rows: &str) -> Vec<String> {
    let rows: Vec<Vec<_>> = rows.split(' ').map(|row| row.split(',').collect()).collect();
    mock.set_rows(ID, "Orders", &rows.iter().map(Vec::as_slice).collect::<Vec<_>>());
    poll.news("/values/order").await
}

#[tokio::test]
async fn f12_deleting_inserting_and_sorting_fire_only_for_new_rows() {
    for filter in [json!({"key": "order"}), json!({})] {
        let mock = Sheets::start().await;
        let poll = &mut Poll::new(wanted(&mock, filter));
        assert_eq!(after(&mock, poll, "order A1 A2 A3").await, ["A1", "A2", "A3"]);
        assert_eq!(after(&mock, poll, "order A1 A3 A4").await, ["A4"]);
        assert_eq!(after(&mock, poll, "order A0 A1 A3 A4").await, ["A0"]);
        assert_eq!(after(&mock, poll, "order A4 A3 A1 A0").await, NOTHING);
    }
}

#[tokio::test]
async fn with_a_key_a_row_fires_once_when_its_key_and_conditions_are_there() {
    let mock = Sheets::start().await;
    let poll = &mut Poll::new(wanted(&mock, json!({"key": "order", "where": {"paid": "yes"}})));
    assert_eq!(after(&mock, poll, "").await, NOTHING);
    assert_eq!(after(&mock, poll, "order,paid A1,yes A2,Yes A3 ,yes").await, ["A1"]);
    assert_eq!(after(&mock, poll, "order,paid A1,yes,edited A2,yes A3 A4,yes").await, ["A2", "A4"]);
}

#[tokio::test]
async fn without_a_key_copies_count_and_columns_may_change() {
    let mock = Sheets::start().await;
    let poll = &mut Poll::new(wanted(&mock, json!({})));
    assert_eq!(after(&mock, poll, "order,n A1,1").await, ["A1"]);
    assert_eq!(after(&mock, poll, "order,n A1,1 , A1,1").await, ["A1"]);
    assert_eq!(after(&mock, poll, "order,note,count A1,,1 A1,,1").await, NOTHING);
}

#[tokio::test]
async fn every_cell_of_a_ragged_sheet_has_a_name() {
    let mock = Sheets::start().await;
    let header = ["\u{feff}name ", "", "name", "B"];
    mock.set_rows(ID, "Orders", &[&[], &header, &["007", "b", "c", "d", "e"], &[], &["=1+1"]]);
    let rows = Poll::new(wanted(&mock, json!({}))).list(None).await.unwrap();
    let want = [
        json!({"row": 3, "values": {"name": "007", "B_": "b", "name_C": "c", "B": "d", "E": "e"}}),
        json!({"row": 5, "values": {"name": "=1+1", "B_": "", "name_C": "", "B": "", "E": ""}}),
    ];
    assert_eq!(rows.iter().map(event).collect::<Vec<_>>(), want);
}

#[tokio::test]
async fn a_sheets_name_stays_a_name() {
    let mock = Sheets::start().await;
    mock.set_rows(ID, "First", &[&["order"], &["wrong"]]);
    let spreadsheet = format!("https://docs.google.com/spreadsheets/d/{ID}/edit#gid=7");
    for name in ["A1", "Sam's '!B:B", "50%25 / Q1?#", ".."] {
        mock.set_rows(ID, name, &[&["order"], &[name]]);
        let mut poll = Poll::new(wanted(&mock, json!({"spreadsheet": spreadsheet, "sheet": name})));
        assert_eq!(poll.news("/values/order").await, [name]);
    }
}

#[tokio::test]
async fn subscribing_names_what_is_wrong() {
    let mock = Sheets::start().await;
    mock.set_rows(ID, "Orders", &[&["order", "paid"]]);
    let rows = [
        (json!({"key": "Order"}), "no column \"Order\"; its header has order, paid"),
        (json!({"where": {"sent": "yes"}}), "no column \"sent\""),
        (json!({"where": "paid"}), "`where`"),
        (json!({"sheet": "Refunds"}), "Unable to parse range"),
        (json!({"spreadsheet": "other"}), "not found"),
        (json!({"spreadsheet": "../other"}), "not the id"),
        (json!({"spreadsheet": format!("https://docs.google.com/d/{ID}/edit?gid=7")}), "`sheet`"),
    ];
    for (filter, part) in rows {
        assert_refused(subscribe(&mut wanted(&mock, filter)).await, part);
    }
    let wanted = wanted(&mock, json!({"key": "order"}));
    working(&wanted).await;
    mock.delete(ID);
    assert!(unchecked(&wanted).await.contains("404"));
}

#[tokio::test]
async fn subscribing_reads_only_the_top_of_the_sheet() {
    let mock = Sheets::start().await;
    let mut rows: Vec<&[&str]> = vec![&[], &["order"]];
    rows.extend([&["A1"][..]; 30].into_iter().chain([&["A2", "note"][..]]));
    mock.set_rows(ID, "Orders", &rows);
    for filter in [json!({"key": "order"}), json!({"sheet": "Orders"})] {
        working(&wanted(&mock, filter)).await;
    }
    let calls = mock.calls();
    assert!(calls.len() == 2 && calls.iter().all(|call| call.contains("1:20?")), "{calls:?}");
    working(&wanted(&mock, json!({"key": "B"}))).await;
}

#[tokio::test]
async fn without_a_key_moving_and_renaming_columns_starts_nothing() {
    let mock = Sheets::start().await;
    let poll = &mut Poll::new(wanted(&mock, json!({})));
    assert_eq!(after(&mock, poll, "order,n,by A1,1,bo").await, ["A1"]);
    // The id that stored seen sets have for this row.
    assert!(
        poll.seen.contains(r#"["f2e76429c433074a9b45eb8af7a5421e-1",null]"#),
        "{:?}",
        poll.seen
    );
    assert_eq!(after(&mock, poll, "by,order,n bo,A1,1 cy,A2,2").await, ["A2"]);
    assert_eq!(after(&mock, poll, "").await, NOTHING);
    assert_eq!(after(&mock, poll, "who,order,n bo,A1,1 cy,A2,2").await, NOTHING);
    assert_eq!(after(&mock, poll, "n,note,who,order 1,,bo,A1 2,,cy,A2").await, NOTHING);
}

#[tokio::test]
async fn without_a_key_a_row_that_is_being_typed_fires_once() {
    let mock = Sheets::start().await;
    let poll = &mut Poll::new(wanted(&mock, json!({})));
    for (rows, new) in [
        ("", &["A1"][..]),
        (" A2", &[]),
        (" A2,2", &[]),
        (" A2,2,cy", &["A2"]),
        (" A2,2,cy A3,3", &[]),
        (" A2,2,cy A3,3", &["A3"]),
    ] {
        assert_eq!(
            after(&mock, poll, &format!("order,n,by,note A1,1,bo{rows}")).await,
            new,
            "{rows}"
        );
    }
}

#[tokio::test]
async fn a_formula_that_is_loading_makes_no_row_new() {
    for filter in [json!({}), json!({"key": "order"})] {
        let mock = Sheets::start().await;
        let poll = &mut Poll::new(wanted(&mock, filter));
        for (rows, new, problem) in [
            ("A1,5", &["A1"][..], None),
            ("A1,Loading...", &[], None),
            ("A1,Loading...", &[], Some("row 2 is still loading")),
            ("#N/A,#N/A", &[], None),
            ("A1,5 A2,#N/A", &[], None),
            ("A1,5 A2,#N/A", &["A2"], None),
        ] {
            assert_eq!(after(&mock, poll, &format!("order,price {rows}")).await, new, "{rows}");
            assert_eq!(poll.problem.as_deref(), problem, "{rows}");
        }
        poll.ask.is_baseline = true;
        for rows in [&[&["Loading..."][..]][..], &[&["order"], &["Loading..."]]] {
            mock.set_rows(ID, "Orders", rows);
            assert_eq!(failure(poll.list(None).await).severity, Severity::Transient);
        }
    }
}
