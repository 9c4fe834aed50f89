"""Deploys the template to a running emulator with `sam deploy`, and prints how to reach it.

`local-stack up` runs this inside the tools' virtualenv, in a scratch folder, with an environment
that points at the emulator. It stands in for `sam build` by packing binaries that cargo has built.
"""

import contextlib
import json
import os
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import boto3
from samcli.yamlhelper import yaml_parse

STACK = "tripline"
ARTIFACTS = "tripline-artifacts"
ENDPOINT = os.environ["AWS_ENDPOINT_URL"]
# The emulator's own host names need wildcard DNS, so the API is reached by path, under a fixed id.
URL = f"{ENDPOINT}/_aws/execute-api/{STACK}"
PARAMETERS = {
    "PublicUrl": URL,
    "AllowedAddresses": "127.0.0.1",
    "StepTargets": ",".join(
        [
            "arn:aws:lambda:us-east-1:000000000000:function:target-*",
            "arn:aws:states:us-east-1:000000000000:stateMachine:target-*",
            "arn:aws:sqs:us-east-1:000000000000:target-*",
            "arn:aws:events:us-east-1:000000000000:event-bus/target-*",
            "arn:aws:s3:::target-*/saved/*",
        ]
    ),
    "TriggerBuses": f"default,{STACK},target-missing",
}


def pack(binary: Path) -> str:
    if not binary.exists():
        sys.exit(f"local-stack: {binary} is missing; build the workspace first")
    stripped, archive = Path("bootstrap"), Path(f"{binary.name}.zip")
    subprocess.run(["strip", "-o", stripped, binary], check=True)
    # With a fixed time, an unchanged binary gives an unchanged archive, and is not deployed again.
    os.utime(stripped, (0, 0))
    with zipfile.ZipFile(
        archive, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False
    ) as file:
        file.write(stripped)
    stripped.unlink()
    return archive.name


def grant_batches(node: object) -> None:
    """On AWS the right to SendMessage covers SendMessageBatch. The emulator wants it named."""
    if isinstance(node, dict):
        if node.get("Action") == "sqs:SendMessage":
            node["Action"] = ["sqs:SendMessage", "sqs:SendMessageBatch"]
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            grant_batches(child)


def widen_rule_rights(statements: list[dict[str, object]]) -> None:
    """The emulator checks these calls against other ARNs than AWS does: the bus's for a rule's
    targets, and `rule/default/NAME` for a rule on the default bus."""
    statements[:] = [statement for statement in statements if statement["Effect"] == "Allow"]
    for statement in statements:
        assert isinstance(statement["Resource"], list)
        statement["Resource"].append("arn:aws:events:*:*:event-bus/*")


def built_template(source: Path, binaries: Path) -> Path:
    template = yaml_parse(source.read_text())
    for resource in template["Resources"].values():
        if resource["Type"] == "AWS::Serverless::Function":
            binary = resource["Metadata"]["BuildProperties"]["Binary"]
            resource["Properties"]["CodeUri"] = pack(binaries / binary)
        elif resource["Type"] == "AWS::ApiGatewayV2::Api":
            resource["Properties"]["Tags"] = {"ms-custom-id": STACK}
    # The emulator refuses an alarm on a sum of metrics.
    template["Resources"] = {
        name: resource
        for name, resource in template["Resources"].items()
        if "Metrics" not in resource["Properties"]
    }
    grant_batches(template)
    rule_keeping = template["Resources"]["RuleKeeping"]["Properties"]
    widen_rule_rights(rule_keeping["PolicyDocument"]["Statement"])
    text = json.dumps(template)
    # The emulator passes a Number parameter on as text, and then fails to compare it.
    for name, parameter in template["Parameters"].items():
        if parameter["Type"] == "Number":
            text = text.replace(json.dumps({"Ref": name}), str(parameter["Default"]))
    built = Path("template.json")
    built.write_text(text)
    return built


def deploy(template: Path) -> None:
    boto3.client("s3").create_bucket(Bucket=ARTIFACTS)
    # A recent check keeps the SAM CLI from looking for a newer version of itself.
    Path("metadata.json").write_text(json.dumps({"lastVersionCheck": time.time()}))
    settings = {"__SAM_CLI_APP_DIR": str(Path.cwd()), "SAM_CLI_TELEMETRY": "0"}
    sam = subprocess.run(
        [
            *(sys.executable, "-m", "samcli", "deploy", "--template-file", template),
            *("--stack-name", STACK, "--s3-bucket", ARTIFACTS, "--capabilities", "CAPABILITY_IAM"),
            *("--no-confirm-changeset", "--no-fail-on-empty-changeset", "--no-progressbar"),
            "--parameter-overrides",
            *(f"{name}={value}" for name, value in PARAMETERS.items()),
        ],
        env=os.environ | settings | {"SAM_CLI_POLL_DELAY": "1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    if sam.returncode != 0:
        sys.exit(f"{sam.stdout}\nlocal-stack: sam deploy failed")


def make_target_role() -> None:
    """A function or state machine needs a role, even one with no rights, to be a step's target."""
    services = ["lambda.amazonaws.com", "states.amazonaws.com"]
    trust = {"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"Service": services}}
    policy = json.dumps({"Version": "2012-10-17", "Statement": [trust]})
    iam = boto3.client("iam")
    with contextlib.suppress(iam.exceptions.EntityAlreadyExistsException):
        iam.create_role(RoleName="target", AssumeRolePolicyDocument=policy)


def reach() -> dict[str, str]:
    """How to reach the deployed stack."""
    stack = boto3.client("cloudformation").describe_stacks(StackName=STACK)["Stacks"][0]
    outputs = {output["OutputKey"]: output["OutputValue"] for output in stack["Outputs"]}
    secret = boto3.client("secretsmanager").get_secret_value(SecretId=outputs["OwnerKeySecret"])
    key = secret["SecretString"]
    return {"url": outputs["Url"], "key": key, "endpoint": ENDPOINT, "table": outputs["Table"]}


def main() -> None:
    source, binaries = map(Path, sys.argv[1:])
    deploy(built_template(source, binaries))
    make_target_role()
    print(json.dumps(reach(), separators=(",", ":")))


if __name__ == "__main__":
    main()
