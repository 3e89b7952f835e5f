from jcnn.tracking.ledger import Ledger


def test_a_pruned_champion_leaves_no_rollback_from_a_model_to_itself():
    ledger = Ledger(champions=list("abac"), runs={key: {} for key in "abc"})
    ledger.forget({"b"})
    assert ledger.champions == list(ledger.runs) == ["a", "c"]
