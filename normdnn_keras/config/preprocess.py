"""How rows are split and encoded."""

from typing import Literal

from pydantic import Field

from normdnn_keras.config.base import Settings, added


class PreprocessConfig(Settings):
    """The settings of `normdnn preprocess`.

    Attributes:
        split: By `time`, with point-in-time statistics, or at `random`. By default it is by time
            where the log has an event time.
        refresh_hours: How often the served statistics will be refreshed.
        valid_share: The share of rows held out for validation when no file is given for it.
        test_share: The same for the test.
        split_seed: Chooses the random split. It is apart from the training seed, so that several
            seeds are compared on the same rows.
        keep_negatives: The share of the training negatives to keep. Scores are corrected for it.
        min_count: Tokens in fewer training rows than this share the row of unseen values.
        max_vocabulary: The most tokens of one column. The commonest are kept.
        click_statistics: Give the model each token's count and smoothed click rate. Training
            rows get them from the other folds' rows only.
        statistics_min_count: Tokens in fewer training rows than this get no statistics. By default
            it is 1 for a small log, and 2 for a large one, most of whose tokens occur once.
        smoothing: The weight of the overall click rate in a token's, in rows of the rarer class.
        buckets: The most quantile buckets of one number.
        scaling: `rank` is the quantile rank spread over -1 to 1, `log` is `sign(x) log(1 + |x|)`
            and `minmax` spreads the training range over 0 to 1.
        history_weight: In a warm start, what each row behind the earlier run's counts weighs.
        expire_after: A token that so many warm starts in a row did not see is forgotten.
        freeze_statistics: In a warm start, serve the earlier run's statistics. It is set for zero
            epochs, after which the model has not learnt to read the new ones.
    """

    split: Literal["time", "random"] | None = added(None)
    refresh_hours: float = added(24.0, ge=1 / 60, le=24 * 366)
    valid_share: float = Field(0.1, gt=0, lt=0.5)
    test_share: float = Field(0.1, ge=0, lt=0.5)
    split_seed: int = Field(0, ge=0, lt=2**31)
    keep_negatives: float = Field(1.0, gt=0, le=1)
    min_count: int = Field(10, ge=1)
    max_vocabulary: int = Field(1_000_000, ge=1)
    click_statistics: bool = True
    statistics_min_count: int | None = Field(None, ge=1)
    smoothing: float = Field(2.0, gt=0)
    buckets: int = Field(32, ge=2, le=1024)
    scaling: Literal["rank", "log", "minmax"] = "rank"
    history_weight: float = Field(0.9, gt=0, le=1)
    expire_after: int = Field(30, ge=1)
    freeze_statistics: bool = False
