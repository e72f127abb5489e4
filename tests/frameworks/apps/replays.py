"""Asks each scenario again about a new order, with the calls that it made before as its record, and then with none."""

import json
import os
import subprocess

import msgspec
import shop

import spanscore
from spanscore.replay import answers, session
from spanscore.replay.player import Player, Recorded


def marked(call):
    """With a result that the real call would not give."""
    return call | {"result": json.loads(json.dumps(call.get("result")).replace("DHL", "DHL Express"))}


def replay_all(asked, ask):
    spanscore.flush()
    for arguments in (["add", "traffic", "--where", "true"], ["pull", "traffic"]):
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        pulled = subprocess.check_output([os.environ["SHOP_SPANSCORE"], "dataset", *arguments], env=environment)
    goldens = [json.loads(line) for line in pulled.splitlines()]
    for entry in (entry for entry in asked if entry["order"].startswith("R")):
        [golden] = [golden for golden in goldens if entry["question"] in golden["input"]]
        if (calls := golden["recorded_calls"]) and all(call.get("source") for call in calls):
            for order, record in ((f"{entry['order']}001", calls), (f"{entry['order']}002", [])):
                edited = json.dumps(list(map(marked, record))).replace(entry["order"], order)
                player = Player(msgspec.json.decode(edited, type=list[Recorded]))
                with session.replaying([]), spanscore.record(), answers.playing(player):
                    [again] = ask(shop.SCENARIOS[entry["name"]][0], [order])
                yield {
                    **again,
                    "name": entry["name"],
                    "expected": entry["expected"],
                    "has_record": bool(record),
                    "matches": player.matches,
                    "divergence": player.divergence,
                    "ran": order in shop.LOOKED_UP,
                }
    session.uninstall()
