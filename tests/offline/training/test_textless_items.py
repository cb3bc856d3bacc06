"""Items without text start among the items that they occur with."""

from tests.support.planted import START, event_frame, listed, open_ranker, query_after, train_tiny


def test_an_untrained_network_already_knows_which_items_go_together(tmp_path):
    rows = [
        (f"user-{user}", f"{user % 8}-{(user // 8 + place) % 5}", START + 60 * (user + place))
        for user in range(120)
        for place in range(4)
    ]
    settings = {"training.steps": 2, "training.learning_rate": 1e-9}
    train_tiny(event_frame(rows), None, tmp_path, settings)
    ranker = open_ranker(tmp_path)
    for group in range(8):
        answer = ranker.recommend(query_after(f"{group}-0", mode="dense", k=4, exclude_seen=True))
        assert sorted(listed(answer)) == [f"{group}-{number}" for number in range(1, 5)]
