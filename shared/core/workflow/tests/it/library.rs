//! CEL's extensions, and the functions that tripline adds.

use serde_json::Value;
use tripline_workflow::constant;

#[test]
fn each_function_gives_its_value() {
    for (source, wanted) in [
        (
            "'$%.2f, %,d, %,.1f, %s%%'.format([123450 / 100.0, -1234567, 1000, 5])",
            r#""$1234.50, -1,234,567, 1,000.0, 5%""#,
        ),
        (
            "'%s %x %b %.1e'.format([{'b': [1, null], 'a': 1.5}, 255, 5, 1500])",
            r#""{a: 1.5, b: [1, null]} ff 101 1.5e+03""#,
        ),
        (
            "timestamp('2027-03-14T07:30:00Z').format('%-d %B %Y, %H:%M %Z', 'America/New_York')",
            r#""14 March 2027, 03:30 EDT""#,
        ),
        ("timestamp(1799031600).format('%F %R', '+05:30')", r#""2027-01-04 08:30""#),
        (
            "[timestamp('2027-03-14'), timestamp('2027-03-14 09:30')]",
            r#"["2027-03-14T00:00:00Z", "2027-03-14T09:30:00Z"]"#,
        ),
        (
            "json.encode(json.decode('[19.90, 123456789012345678901234567890]'))",
            r#""[19.90,123456789012345678901234567890]""#,
        ),
        ("json.decode('{\"a\": [1.5]}').a[0] * 2", "3.0"),
        ("timestamp('2027-03-14T09:30:00+0200')", r#""2027-03-14T07:30:00Z""#),
        ("sha256('abc').substring(0, 16)", r#""ba7816bf8f01cfea""#),
        (
            "[[1, 2.5].sum(), [].sum(), [duration('1m'), duration('1s')].sum()]",
            r#"[3.5, 0, "61s"]"#,
        ),
        ("[3, 1, 2, 1.0, '1', [1], [1]].distinct()", r#"[3, 1, 2, "1", [1]]"#),
        (
            "[{'n': 2, 'at': 0}, {'n': 1}, {'n': 2, 'at': 1}].sortBy(it, it.n).map(it, it.?at)",
            "[null, 0, 1]",
        ),
        (
            "[['b', 'a'].sort(), [[1], [[2]]].flatten(), lists.range(4).slice(1, 3).reverse()]",
            r#"[["a", "b"], [1, [2]], [2, 1]]"#,
        ),
        (
            "[[].first().orValue(0), [1, 2].last(), math.greatest(1, 2.5), math.least([4, 3])]",
            "[0, 2, 2.5, 3]",
        ),
        ("['a', 'b'].transformList(i, it, i > 0, string(i) + it)", r#"["1b"]"#),
        (
            "{'a': 1}.transformMap(k, v, v + 1).transformMapEntry(k, v, {string(v): k})",
            r#"{"2": "a"}"#,
        ),
        ("cel.bind(n, 3, [1, 2].exists(i, it, it * n == 6 && i == 1))", "true"),
        (
            "[{'a': 1}.?a.optMap(it, it + 1), {}.?a.optMap(it, it + 1).orValue(0), optional.ofNonZeroValue('').hasValue()]",
            "[2, 0, false]",
        ),
    ] {
        assert_eq!(
            constant(source).unwrap(),
            serde_json::from_str::<Value>(wanted).unwrap(),
            "{source}"
        );
    }
}

#[test]
fn a_misuse_is_named_and_work_stays_bounded() {
    for (source, words) in [
        ("'%d'.format(['1'])", "`%d` does not work on a string"),
        ("'%s %s'.format([1])", "more `%` clauses"),
        ("'%.2f'.format(1.5)", "takes a list"),
        ("timestamp('2027-01-04').format('%F', 'Europe/Berln')", "Europe/Berlin"),
        ("timestamp('2027-02-30')", "timestamp"),
        ("json.decode('{secret')", "not JSON, at line 1"),
        (r#"json.decode('{"$serde_json::private::Number": "1"}')"#, "reserved"),
        ("duration('1d')", "units up to `h`"),
        ("[1, 'a'].sort()", "have no order"),
        ("['a'].sum()", "holds a string"),
        ("lists.range(9223372036854775807)", "too much work"),
        ("cel.bind(a, lists.range(9000), a.map(it, a).flatten())", "too much work"),
        ("lists.range(9000).map(it, [it]).distinct()", "too much work"),
    ] {
        let error = constant(source).unwrap_err().to_string();
        assert!(error.contains(words), "{source}: {error}");
    }
}
