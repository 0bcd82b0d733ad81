from ledger.web.rate import Buckets


def taken(buckets, now, key=1):
    return sum(buckets.take(key, 10, now) for _ in range(50))


def test_a_key_gets_its_rate_and_saves_up_no_more_than_a_second():
    buckets = Buckets()

    assert [taken(buckets, now) for now in (0, 0, 0.5, 0.4, 100)] == [10, 0, 5, 0, 10]
    assert taken(buckets, 100, key=2) == 10
