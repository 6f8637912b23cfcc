"""Keeps a property from passing on few comparisons."""

from collections import Counter
from functools import wraps

from hypothesis import settings


def floor(share):
    """Above `given`: this share of the examples must reach the end, past every `assume`.

    Hypothesis draws anew for each that does not, so the profile's full number is compared.
    """

    def decorate(test):
        example, counts = test.hypothesis.inner_test, Counter()

        @wraps(example)
        def counted(*arguments, **keywords):
            counts["drawn"] += 1
            example(*arguments, **keywords)
            counts["compared"] += 1

        @wraps(test)
        def checked(*arguments, **keywords):
            counts.clear()
            test(*arguments, **keywords)
            assert_floor(counts["compared"], counts["drawn"], share)

        test.hypothesis.inner_test = counted
        return checked

    return decorate


def rewrites(least, most=0.95):
    """Above `given`, for a test that compares every example and returns whether a rule applied.

    Between these shares of them must be rewritten, so that some also decline.
    """

    def decorate(test):
        example, answers = test.hypothesis.inner_test, []

        @wraps(example)
        def counted(*arguments, **keywords):
            answers.append(bool(example(*arguments, **keywords)))

        @wraps(test)
        def checked(*arguments, **keywords):
            answers.clear()
            test(*arguments, **keywords)
            assert_floor(len(answers), settings.default.max_examples, 1)
            assert least <= sum(answers) / len(answers) <= most, f"{sum(answers)} were rewritten"

        test.hypothesis.inner_test = counted
        return checked

    return decorate


def assert_floor(compared, drawn, share):
    assert compared >= max(1, share * drawn), f"only {compared} of {drawn} examples were compared"
