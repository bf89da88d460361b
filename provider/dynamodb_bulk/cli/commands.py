"""One function for each command. It returns whether the command did what was asked.

Imports stand inside the functions, so that each command starts as fast as it can.
"""

import logging
import secrets
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from dynamodb_bulk.cli.connecting import connect, files
from dynamodb_bulk.cli.terminal import Screen
from dynamodb_bulk.core import option_values, wording
from dynamodb_bulk.core.aws import Aws
from dynamodb_bulk.core.errors import OptionError
from dynamodb_bulk.core.formats.plan import Plan, read_plan
from dynamodb_bulk.core.load.folder import Load
from dynamodb_bulk.core.load.receipt import Receipt, receipt_of
from dynamodb_bulk.core.load.state import State
from dynamodb_bulk.core.options import IN_PLACE_OPTIONS, Options
from dynamodb_bulk.core.reporting import text
from dynamodb_bulk.core.s3 import split_uri
from dynamodb_bulk.core.storage import LocalFolder
from dynamodb_bulk.core.table import Table, inspect

if TYPE_CHECKING:
    from dynamodb_bulk.core.staging.pipeline import Request

log = logging.getLogger(__name__)
Given = dict[str, Any]


def check_command(arguments: Namespace, given: Given, screen: Screen) -> bool:
    from dynamodb_bulk.core.staging.pipeline import check

    if arguments.diff and not arguments.table:
        raise OptionError("--diff compares with live items, so it needs --table.")
    checked = check(_request(arguments, Options.of(given)), diff=arguments.diff)
    receipt = msgspec.structs.replace(receipt_of(State(checked.plan), ""), rejects=None, warnings=checked.plan.warnings)
    if arguments.json:
        screen.show(
            _json({**receipt.as_dict(), "load": None, "suggested_types": checked.suggested_types, "diff": checked.diff})
        )
    else:
        screen.show(text.render_check(receipt, checked.suggested_types, checked.diff))
    return True


def stage_command(arguments: Namespace, given: Given, screen: Screen) -> bool:
    uri, plan = _stage(arguments, given)
    return _show(receipt_of(State(plan), uri), arguments, screen)


def load_command(arguments: Namespace, given: Given, screen: Screen) -> bool:
    split_uri(arguments.staging)
    if arguments.in_place:
        uri = _plan_in_place(arguments, given)
    else:
        uri, plan = _stage(arguments, given)
        for line in [
            text.headline(receipt_of(State(plan), uri)),
            *(text.estimate(plan.estimate) if plan.estimate else ()),
        ]:
            log.info("%s", line)
    return _show(_run(connect(arguments.region), uri, {}, screen, resumes=False), arguments, screen)


def resume_command(arguments: Namespace, given: Given, screen: Screen) -> bool:
    load = _open(arguments)
    return _show(_run(load.aws, load.uri, given, screen, resumes=True), arguments, screen)


def status_command(arguments: Namespace, given: Given, screen: Screen) -> bool:
    state, uri = _state(arguments)
    if state.active and state.active.arn and (operation := _open(arguments).api.describe(state.active.arn)):
        news = (
            "Its rows are outstanding until it ends." if operation.running else "Resuming the load accounts for them."
        )
        log.info(
            "%s",
            f"The operation is {operation.status}, and has read "
            f"{wording.counted(operation.processed, 'record')}. {news}",
        )
    return _show(receipt_of(state, uri), arguments, screen)


def cancel_command(arguments: Namespace, given: Given, screen: Screen) -> bool:
    from dynamodb_bulk.core.load.cancelling import cancel

    cancel(load := _open(arguments))
    _show(_run(load.aws, load.uri, given, screen, resumes=False), arguments, screen)
    return True


def read_back_command(arguments: Namespace, given: Given, screen: Screen) -> bool:
    from dynamodb_bulk.core.load.read_back import doubtful_records, read_back, settle_doubt

    try:
        size = option_values.sample(arguments.sample)
    except ValueError as error:
        raise OptionError(f"--sample {error}.") from None
    load = _open(arguments)
    read_back(load, size)
    if size == "all" and doubtful_records(load):
        settle_doubt(load)
    ended = load.state.completed or load.state.stop  # then advancing can only conclude, and never starts a write
    receipt = _run(load.aws, load.uri, {}, screen, resumes=False) if ended else receipt_of(load.state, load.uri)
    return _show(receipt, arguments, screen) and not (receipt.read_back and receipt.read_back.mismatches)


def report_command(arguments: Namespace, given: Given, screen: Screen) -> bool:
    from dynamodb_bulk.core.reporting.page import render_page

    state, uri = _state(arguments)
    page = render_page(receipt_of(state, uri), state)
    if arguments.to == "-":
        screen.show(page)
    else:
        Path(arguments.to).write_text(page, encoding="utf-8")
    return True


def list_command(arguments: Namespace, given: Given, screen: Screen) -> bool:
    from dynamodb_bulk.core.reporting import overview

    aws = connect(arguments.region)
    loads = (
        overview.recent_loads(aws, arguments.staging, arguments.table, arguments.limit) if arguments.staging else None
    )
    operations = overview.recent_operations(aws, arguments.table, arguments.limit)
    screen.show(
        _json({"loads": loads, "operations": operations}) if arguments.json else overview.render(loads, operations)
    )
    return True


def policy_command(arguments: Namespace, given: Given, screen: Screen) -> bool:
    from dynamodb_bulk.core.service.policy import Needs, policies

    region = arguments.region or connect(None).dynamodb.meta.region_name
    needs = Needs(
        arguments.table,
        region,
        arguments.account,
        arguments.role,
        arguments.source,
        arguments.staging,
        Options.of(given),
        arguments.in_place,
        arguments.table_kms_key,
    )
    found = policies(needs)
    if arguments.json:
        screen.show(_json(found))
    else:
        for owner, policy in found.items():
            log.info("For %s:", owner)
            screen.show(_json(policy))
    return True


def emulator_command(arguments: Namespace, given: Given, screen: Screen) -> bool:
    from dynamodb_bulk.testing import serve

    tables = dict(each.partition("=")[::2] for each in arguments.table)
    for key in tables.values():
        Table.from_key(key)
    serve(arguments.host, arguments.port, buckets=arguments.bucket, tables=tables)
    return True


def _request(arguments: Namespace, options: Options) -> "Request":
    from dynamodb_bulk.core.staging.pipeline import Request

    aws = connect(arguments.region)
    table = inspect(aws.dynamodb, arguments.table) if arguments.table else Table.from_key(arguments.key)
    return Request(aws=aws, source=files(arguments.source, aws), table=table, options=options)


def _stage(arguments: Namespace, given: Given) -> tuple[str, Plan]:
    from dynamodb_bulk.core.staging.pipeline import stage

    options = Options.of(given)
    options.require_write_mode()
    folder, plan = stage(_request(arguments, options), arguments.staging)
    return folder.uri, plan


def _plan_in_place(arguments: Namespace, given: Given) -> str:
    from dynamodb_bulk.core.staging.in_place import plan_in_place

    if unfit := sorted(given.keys() - IN_PLACE_OPTIONS):
        raise OptionError(
            f"Input loaded in place is sent as it is, with its own conditions, so {', '.join(unfit)} cannot apply."
        )
    if len(arguments.source) > 1:
        raise OptionError("--in-place takes one s3:// prefix.")
    aws = connect(arguments.region)
    table = inspect(aws.dynamodb, arguments.table)
    return plan_in_place(
        aws,
        arguments.source[0],
        table,
        arguments.staging,
        Options.of(given),
        feed="default",
        identity=secrets.token_hex(),
    )


def _open(arguments: Namespace) -> Load:
    load = Load.open(connect(arguments.region), arguments.load, getattr(arguments, "staging_bucket_owner", None))
    load.aws = connect(arguments.region or load.plan.table.region or None)
    return load


def _state(arguments: Namespace) -> tuple[State, str]:
    if "://" not in arguments.load:
        folder = LocalFolder(arguments.load)
        return State(read_plan(folder)), folder.uri
    load = _open(arguments)
    return load.state, load.uri


def _run(aws: Aws, uri: str, given: Given, screen: Screen, *, resumes: bool) -> Receipt:
    from dynamodb_bulk.core.load.advance import Caller, run_to_end

    options = Options.of(given, partial=True).plain(also=given)
    caller = Caller(
        name=f"command-{secrets.token_hex(4)}", resumes=resumes, options=options, on_share=screen.show_share
    )
    log.info("Load: %s", uri)
    try:
        return run_to_end(aws, uri, caller)
    except BaseException:
        log.info("The load has not ended, and an operation that has started runs on. Resume or cancel it:")
        log.info("  dynamodb-bulk resume %s", uri)
        raise


def _show(receipt: Receipt, arguments: Namespace, screen: Screen) -> bool:
    screen.show(receipt.as_json() if arguments.json else text.render(receipt))
    return receipt.state != "incomplete"


def _json(document: Any) -> bytes:
    return msgspec.json.format(msgspec.json.encode(document), indent=2)
