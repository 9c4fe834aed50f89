//! What `template.yaml` must say that the emulator does not enforce, and where it must agree with
//! the code. Intrinsic functions read as their arguments: `!GetAtt Table.Arn` is `"Table.Arn"`.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use serde_json::{Value, json};
use tripline_ports::{Index, Lane, MAX_MESSAGE_BYTES, TRANSIT_DAYS, TRANSIT_PREFIX};

static TEMPLATE: LazyLock<Value> = LazyLock::new(|| {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../template.yaml");
    serde_saphyr::from_str(&std::fs::read_to_string(path).unwrap()).unwrap()
});

const FUNCTION: &str = "AWS::Serverless::Function";
const QUEUE: &str = "AWS::SQS::Queue";

pub fn properties(resource: &str) -> &'static Value {
    let properties = &TEMPLATE["Resources"][resource]["Properties"];
    assert!(properties.is_object(), "the template has no {resource}");
    properties
}

fn all(kind: &str) -> Vec<(&'static str, &'static Value)> {
    let resources = TEMPLATE["Resources"].as_object().unwrap().iter();
    let found = resources.filter(|(_, resource)| resource["Type"] == kind);
    let found = Vec::from_iter(found.map(|(name, _)| (name.as_str(), properties(name))));
    assert!(!found.is_empty(), "the template has no {kind}");
    found
}

/// IAM takes one value or a list.
fn list(value: &Value) -> Vec<&Value> {
    value.as_array().map_or_else(|| vec![value], |values| values.iter().collect())
}

/// The resource that a `!GetAtt` names.
fn owner(attribute: &Value) -> &str {
    attribute.as_str().unwrap().split_once('.').unwrap().0
}

fn statements(function: &str) -> Vec<&'static Value> {
    let policies = list(&properties(owner(&properties(function)["Role"]))["Policies"]);
    policies.into_iter().flat_map(|policy| list(&policy["PolicyDocument"]["Statement"])).collect()
}

fn may(function: &str, action: &str, resource: &str) -> bool {
    statements(function).iter().any(|statement| {
        list(&statement["Action"]).iter().any(|it| *it == action)
            && list(&statement["Resource"]).iter().any(|it| *it == resource)
    })
}

#[test]
fn the_table_has_the_ports_indexes_and_is_kept() {
    let table = properties("Table");
    let want = Index::ALL.map(Index::name).map(|name| {
        json!({
            "IndexName": name,
            "KeySchema": [
                {"AttributeName": format!("{name}_pk"), "KeyType": "HASH"},
                {"AttributeName": format!("{name}_sk"), "KeyType": "RANGE"},
            ],
            "Projection": {"ProjectionType": "KEYS_ONLY"},
        })
    });
    assert_eq!(table["GlobalSecondaryIndexes"], json!(want));
    assert_eq!(table["TimeToLiveSpecification"], json!({"AttributeName": "ttl", "Enabled": true}));
    assert_eq!(table["PointInTimeRecoverySpecification"]["PointInTimeRecoveryEnabled"], true);
    for resource in ["Table", "Bucket"] {
        for policy in ["DeletionPolicy", "UpdateReplacePolicy"] {
            assert_eq!(TEMPLATE["Resources"][resource][policy], "Retain", "{resource}");
        }
    }
}

/// CloudFormation adds or removes one index in an update, and the emulator does not enforce that.
#[test]
fn an_update_from_the_release_adds_or_removes_one_index_at_most() {
    let released: Value =
        serde_saphyr::from_str(include_str!("../fixtures/format-1/indexes.yaml")).unwrap();
    let [old, new] = [&released, &properties("Table")["GlobalSecondaryIndexes"]].map(list);
    let only_in =
        |one: &[&Value], other: &[&Value]| one.iter().filter(|it| !other.contains(it)).count();
    assert_eq!(old.len(), 4);
    assert!(only_in(&old, &new) + only_in(&new, &old) <= 1);
}

#[test]
fn only_blobs_in_transit_expire() {
    let want = json!([{
        "Id": "transit", "Prefix": TRANSIT_PREFIX, "ExpirationInDays": TRANSIT_DAYS, "Status": "Enabled",
    }]);
    assert_eq!(properties("Bucket")["LifecycleConfiguration"]["Rules"], want);
}

#[test]
fn every_queue_of_messages_has_a_function_that_can_consume_it() {
    for (name, queue) in all(QUEUE) {
        let is_for_checks = name.starts_with("Checks");
        let function = if is_for_checks { "PollFunction" } else { "ExecutorFunction" };
        let consumer = properties(function);
        let timeout = consumer["Timeout"].as_u64().unwrap();
        // The engine needs 30 seconds more than a call, and the function keeps 10 back from it.
        assert!(timeout > tripline_engine::LONGEST_CALL.as_secs() + 40);
        assert_eq!(consumer["RecursiveLoop"], "Allow");
        let arn = format!("{name}.Arn");
        let mut mappings = consumer["Events"].as_object().unwrap().values();
        let mapping =
            &mappings.find(|it| it["Properties"]["Queue"] == arn).expect(name)["Properties"];
        assert!(!is_for_checks || mapping["BatchSize"] == 1, "{name}");
        assert_eq!(mapping["FunctionResponseTypes"], json!(["ReportBatchItemFailures"]), "{name}");
        assert!(!mapping["ScalingConfig"]["MaximumConcurrency"].is_null(), "{name}");
        assert!(mapping["MaximumBatchingWindowInSeconds"].is_null(), "{name}");
        for right in
            ["ReceiveMessage", "DeleteMessage", "GetQueueAttributes", "ChangeMessageVisibility"]
        {
            assert!(may(function, &format!("sqs:{right}"), &arn), "{right} on {name}");
        }
        // An undeleted message is its run's timer, so the margin is how late a lost run resumes.
        let visibility = queue["VisibilityTimeout"].as_u64().unwrap();
        assert!((timeout..=timeout + 60).contains(&visibility), "{name}");
    }
}

#[test]
fn by_default_the_lanes_that_call_out_leave_room_for_ingest_and_time_among_ten_functions() {
    let default_cap = |(function, event): (&str, &str)| {
        let cap = &properties(function)["Events"][event]["Properties"]["ScalingConfig"];
        TEMPLATE["Parameters"][cap["MaximumConcurrency"].as_str().unwrap()]["Default"].as_u64()
    };
    let lanes = ["Work", "Ordered", "Calls"].map(|event| ("ExecutorFunction", event));
    let caps = lanes.into_iter().chain([("PollFunction", "Checks")]).map(default_cap);
    assert!(caps.sum::<Option<u64>>().unwrap() <= 10 - 2);
}

#[test]
fn alarms_watch_each_lane_the_sweeps_and_all_errors_and_throttles_and_tell_of_their_end() {
    let mut watched = BTreeSet::new();
    for (name, alarm) in all("AWS::CloudWatch::Alarm") {
        assert_eq!(alarm["AlarmActions"][1], json!(["AlarmTopic"]), "{name}");
        assert_eq!(alarm["OKActions"], alarm["AlarmActions"], "{name}");
        let summed = list(&alarm["Metrics"]).into_iter().map(|it| &it["MetricStat"]["Metric"]);
        for metric in summed.chain([alarm]) {
            let subject = list(&metric["Dimensions"]).pop().unwrap()["Value"].as_str();
            watched.extend(metric["MetricName"].as_str().zip(subject));
        }
    }
    let expect = |metric, of: &str| assert!(watched.contains(&(metric, of)), "{metric} of {of}");
    for lane in Lane::ALL {
        expect("ApproximateAgeOfOldestMessage", &format!("{lane:?}Queue.QueueName"));
    }
    for (function, _) in all(FUNCTION) {
        expect("Errors", function);
        expect("Throttles", function);
    }
    expect("ReadThrottleEvents", "Table");
    for subject in Index::ALL.map(Index::name).into_iter().chain(["Table"]) {
        expect("WriteThrottleEvents", subject);
    }
    expect("Sweeps", "AWS::StackName");
    assert_eq!(properties("StalledAlarm")["TreatMissingData"], "breaching");
}

#[test]
fn no_message_is_dropped_unseen() {
    for (name, queue) in all(QUEUE) {
        assert_eq!(queue["MessageRetentionPeriod"], 14 * 24 * 3600, "{name}");
        // Escaping can double a body.
        assert!(queue["MaximumMessageSize"].as_u64().unwrap() >= 2 * MAX_MESSAGE_BYTES as u64);
    }
    for queue in Lane::ALL.map(|lane| properties(&format!("{lane:?}Queue"))) {
        // An ordered message has its last try after 100 receives too, but in its place.
        let most = if queue["FifoQueue"] == true { 1000 } else { 100 };
        assert_eq!(queue["RedrivePolicy"]["maxReceiveCount"], most);
        let dead_letters = owner(&queue["RedrivePolicy"]["deadLetterTargetArn"]);
        assert_eq!(properties(dead_letters)["FifoQueue"], queue["FifoQueue"]);
        let watches = |alarm: &Value| {
            alarm["Dimensions"][0]["Value"] == format!("{dead_letters}.QueueName")
                && alarm["MetricName"] == "NumberOfMessagesReceived"
        };
        assert!(all("AWS::CloudWatch::Alarm").iter().any(|(_, it)| watches(it)), "{dead_letters}");
    }
}

#[test]
fn the_gateway_may_invoke_what_it_routes_to() {
    for (name, integration) in all("AWS::ApiGatewayV2::Integration") {
        assert_eq!(integration["PayloadFormatVersion"], "2.0", "{name}");
        let function = owner(&integration["IntegrationUri"]);
        assert!(properties(function)["Timeout"].as_u64().unwrap() <= 30, "{function}");
        let permits = |permission: &Value| {
            permission["FunctionName"] == function
                && permission["Principal"] == "apigateway.amazonaws.com"
                && permission["SourceArn"].as_str().unwrap().ends_with(":${HttpApi}/*")
        };
        assert!(all("AWS::Lambda::Permission").iter().any(|(_, it)| permits(it)), "{function}");
    }
}

#[test]
fn a_tick_comes_each_minute_and_is_not_retried() {
    let tick = properties("TickFunction");
    assert_eq!(tick["Events"]["Minute"]["Properties"]["Schedule"], "rate(1 minute)");
    assert_eq!(tick["EventInvokeConfig"]["MaximumRetryAttempts"], 0);
    assert!(may("TickFunction", "sqs:SendMessage", "TimeQueue.Arn"));
}

#[test]
fn each_function_has_a_narrow_role_and_a_log_of_its_own() {
    let mut roles = BTreeSet::new();
    for (name, function) in all(FUNCTION) {
        assert!(roles.insert(owner(&function["Role"])), "{name} shares a role");
        for statement in statements(name) {
            assert!(list(&statement["Action"]).iter().all(|it| !it.to_string().contains('*')));
            assert!(list(&statement["Resource"]).iter().all(|it| *it != "*"), "{name}");
        }
        let logs = function["LoggingConfig"]["LogGroup"].as_str().unwrap();
        assert!(may(name, "logs:PutLogEvents", &format!("{logs}.Arn")), "{name}");
        let reads_key = may(name, "secretsmanager:GetSecretValue", "OwnerKey.Id");
        assert_eq!(reads_key, name == "ApiFunction", "{name}");
    }
    for (name, logs) in all("AWS::Logs::LogGroup") {
        assert_eq!(logs["RetentionInDays"], "LogRetentionDays", "{name}");
    }
}

#[test]
fn no_step_reaches_the_stack_itself() {
    let prefix = "arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:";
    let function_arn =
        |(_, it): &(_, &Value)| format!("{prefix}{}", it["FunctionName"].as_str().unwrap());
    let functions = Vec::from_iter(all(FUNCTION).iter().map(function_arn));
    let others = [all(QUEUE), all("AWS::Events::EventBus")].concat();
    let others = Vec::from_iter(others.iter().map(|(name, _)| format!("{name}.Arn")));

    let role = properties("StepRole");
    let trusted = &role["AssumeRolePolicyDocument"]["Statement"];
    assert_eq!(list(trusted).len(), 1);
    assert_eq!(trusted[0]["Principal"], json!({"AWS": "ExecutorRole.Arn"}));
    let denial = &role["Policies"][0]["PolicyDocument"]["Statement"][0];
    assert_eq!((&denial["Effect"], &denial["Action"]), (&json!("Deny"), &json!("*")));
    let versions = Vec::from_iter(functions.iter().map(|arn| format!("{arn}:*")));
    for arn in [&functions[..], &versions, &others, &["${Bucket.Arn}/*".into()]].concat() {
        assert!(list(&denial["Resource"]).contains(&&json!(arn)), "{arn} is not denied");
    }

    let others = others.iter().map(|arn| format!("${{{arn}}}")).chain(["${Bucket.Arn}".into()]);
    let want: BTreeSet<_> = functions.into_iter().chain(others).collect();
    for function in ["ApiFunction", "ExecutorFunction"].map(properties) {
        let told = function["Environment"]["Variables"]["TRIPLINE_OWN_RESOURCES"].as_str().unwrap();
        assert_eq!(BTreeSet::from_iter(told.split(',').map(|arn| arn.trim().to_owned())), want);
    }
}

#[test]
fn only_the_api_can_change_a_users_secret() {
    for (name, _) in all(FUNCTION).into_iter().filter(|(name, _)| *name != "ApiFunction") {
        let changes = |statement: &&Value| {
            let is_change =
                |it: &&Value| **it == "ssm:PutParameter" || **it == "ssm:DeleteParameter";
            list(&statement["Action"]).iter().any(is_change)
        };
        let changed =
            statements(name).into_iter().filter(changes).flat_map(|it| list(&it["Resource"]));
        let names = Vec::from_iter(changed.filter_map(|arn| arn.as_str()?.rsplit('/').next()));
        let renews_tokens = ["ExecutorFunction", "PollFunction"].contains(&name);
        let want: &[&str] = if renews_tokens { &["-connection-*", "-subscription-*"] } else { &[] };
        assert_eq!(names, want, "{name}");
    }
}

#[test]
fn the_stack_keeps_and_hears_only_its_own_rules() {
    let own = json!(["", "*/"].map(|bus| {
        "arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:rule/".to_owned()
            + bus
            + "tripline.${AWS::StackName}.*"
    }));
    let rights = list(&properties("RuleKeeping")["PolicyDocument"]["Statement"]);
    for statement in rights.into_iter().filter(|it| it["Effect"] == "Allow") {
        assert_eq!(statement["Resource"], own);
        if list(&statement["Action"]).contains(&&json!("events:PutTargets")) {
            let targets = &statement["Condition"]["ForAllValues:ArnEquals"]["events:TargetArn"];
            assert_eq!(*targets, json!(["WorkQueue.Arn"]));
        }
    }
    for queue in ["WorkQueue", "UndeliveredEvents"] {
        let policy = properties(&format!("{queue}Policy"));
        assert_eq!(policy["Queues"], json!([queue]));
        let want = json!([{
            "Effect": "Allow", "Principal": {"Service": "events.amazonaws.com"},
            "Action": "sqs:SendMessage", "Resource": format!("{queue}.Arn"),
            "Condition": {"ArnLike": {"aws:SourceArn": own}},
        }]);
        assert_eq!(policy["PolicyDocument"]["Statement"], want);
    }
}

#[test]
fn the_functions_that_reach_users_systems_may_join_the_vpc() {
    for (name, function) in all(FUNCTION) {
        let joins = !["IngestFunction", "TickFunction"].contains(&name);
        let policies = &properties(owner(&function["Role"]))["ManagedPolicyArns"];
        assert_eq!(function["VpcConfig"][0] == "HasVpc", joins, "{name}");
        assert_eq!(policies[1] == json!(["VpcAccess"]), joins, "{name}");
    }
}

#[test]
fn ingest_can_write_only_log_lines_and_large_deliveries() {
    let writes = |statement: &&Value| {
        let is_write = |it: &&Value| {
            ["Put", "Update", "Delete"].iter().any(|verb| it.as_str().unwrap().contains(verb))
        };
        list(&statement["Action"]).iter().any(is_write) && statement["Resource"] != "IngestLogs.Arn"
    };
    let writing = Vec::from_iter(statements("IngestFunction").into_iter().filter(writes));
    assert_eq!(writing.len(), 2);
    let keys = &writing[0]["Condition"]["ForAllValues:StringLike"]["dynamodb:LeadingKeys"];
    assert_eq!(*keys, json!(["log#*"]));
    assert_eq!(writing[1]["Resource"], "${Bucket.Arn}/transit/parcels/*");
}

#[test]
fn each_function_that_commits_has_what_a_transaction_and_a_missing_blob_need() {
    for function in ["ApiFunction", "ExecutorFunction", "PollFunction"] {
        assert!(may(function, "dynamodb:ConditionCheckItem", "Table.Arn"), "{function}");
        assert!(may(function, "s3:ListBucket", "Bucket.Arn"), "{function}");
        for queue in Lane::ALL.map(|lane| format!("{lane:?}Queue.Arn")) {
            assert!(may(function, "sqs:SendMessage", &queue), "{function} {queue}");
        }
    }
}

#[test]
fn defaults_that_would_throttle_leak_or_fail_in_a_new_account_are_avoided() {
    let ordered = properties("OrderedQueue");
    assert_eq!(ordered["DeduplicationScope"], "messageGroup");
    assert_eq!(ordered["FifoThroughputLimit"], "perMessageGroupId");
    assert!(all(FUNCTION).iter().all(|(_, it)| it.get("ReservedConcurrentExecutions").is_none()));
    assert_eq!(properties("TickFunction")["EventInvokeConfig"]["MaximumEventAgeInSeconds"], 60);
    // A named stage would be part of every path, and a query may hold a token.
    let stage = properties("HttpStage");
    assert_eq!(stage["StageName"], "$default");
    let logged = stage["AccessLogSettings"]["Format"].as_str().unwrap().to_lowercase();
    assert!(!logged.contains("path") && !logged.contains("query"), "{logged}");
}

#[test]
fn the_access_log_needs_no_room_in_the_regions_log_policy() {
    let name = properties("AccessLogs")["LogGroupName"].as_str().unwrap();
    assert!(name.starts_with("/aws/vendedlogs/"), "{name}");
}

#[test]
fn a_lone_star_as_step_target_stays_a_resource_that_iam_takes() {
    assert_eq!(TEMPLATE["Conditions"]["HasAnyStepTarget"], json!([["", "StepTargets"], "*"]));
    let listed = &list(&properties("StepRole")["Policies"])[1][1]["PolicyDocument"]["Statement"];
    assert_eq!(list(&listed[1]["Resource"])[..2], ["HasAnyStepTarget", "*"]);
}

#[test]
fn the_functions_are_built_for_their_architecture_on_any_host() {
    assert_eq!(TEMPLATE["Globals"]["Function"]["Architectures"], json!(["x86_64"]));
    let build = include_str!("../../Cargo.toml").split_once("[workspace.metadata.lambda.build]");
    assert!(build.unwrap().1.lines().any(|line| line == "x86_64 = true"));
}

/// `sam deploy` sends every value that `samconfig.toml` has, so it would undo one given by hand.
#[test]
fn the_manual_sets_no_parameter_for_one_deploy_only() {
    for page in [include_str!("../../docs/deploying.md"), include_str!("../../docs/eventbridge.md")]
    {
        let mut commands = page.split("```").skip(1).step_by(2);
        assert!(commands.all(|command| !command.contains("--parameter-overrides")));
    }
}
