"""From settings and encoded data to a trained model and its files."""

import gc
import logging
from itertools import chain

import keras
import tensorflow as tf

from normdnn_keras.config import ModelConfig, TrainConfig
from normdnn_keras.errors import NormDNNError
from normdnn_keras.evaluation.scoring import Scorer
from normdnn_keras.layers import FieldEmbedding
from normdnn_keras.models.contract import all_layers
from normdnn_keras.models.weights import copy_embeddings
from normdnn_keras.pipelines.dataset import EncodedData, fields_and_outcomes
from normdnn_keras.pipelines.splits import SPLITS
from normdnn_keras.storage.arrays import concatenate
from normdnn_keras.storage.files import filling, write_text
from normdnn_keras.storage.paths import Location
from normdnn_keras.storage.run_folder import EVALUATED_FOLDER, model_digest
from normdnn_keras.training.biases import Biases
from normdnn_keras.training.cluster.leader import Leader
from normdnn_keras.training.cluster.servers import Restarted
from normdnn_keras.training.cluster.spec import Cluster
from normdnn_keras.training.custom import Custom
from normdnn_keras.training.defaults import fitted_to
from normdnn_keras.training.learner import Learner
from normdnn_keras.training.loop import History, Training
from normdnn_keras.training.saving import save_model
from normdnn_keras.training.setup import Job, learner_for
from normdnn_keras.training.stand_ins import StandIns
from normdnn_keras.training.warm_start import OPTIMIZER_FILE, WarmStart

logger = logging.getLogger(__name__)


def fit(
    data: EncodedData,
    model: ModelConfig,
    train: TrainConfig,
    folder: Location | None = None,
    *,
    custom: Custom = Custom(),  # noqa: B008
    checkpoints: Location | None = None,
    strategy: tf.distribute.Strategy | None = None,
    warm_start: WarmStart | None = None,
    deadline: float | None = None,
    cluster: Cluster | None = None,
) -> tuple[keras.Model, History]:
    """Trains a model, and returns it with the weights that validated best.

    Args:
        folder: Where to write the model, `optimizer.npz` and `history.json`.
        checkpoints: A folder to resume from and save to. It belongs to these data and settings.
        strategy: Shares each batch among devices. The default is all GPUs.
        warm_start: An earlier run to go on from.
        deadline: The `time.monotonic()` after which `OutOfTime` is raised.
        cluster: The other processes, which this one leads.
    """
    if keras.backend.backend() != "tensorflow":
        raise NormDNNError(
            "Training from shards needs Keras on TensorFlow. Set KERAS_BACKEND=tensorflow."
        )
    train = fitted_to(train, data.summary, cluster.workers if cluster else 1)
    job = Job(data, model, train, custom)

    def on_this_machine() -> Learner:
        fields = data.schema(train.loss)
        network = custom.build(fields, model, train.seed)
        Biases(network, fields).start(data)
        if train.pretrain_fm and warm_start is None:
            logger.info("Training a factorization machine for its embeddings")
            rate = train.pretrain_learning_rate or train.learning_rate
            update = {"pretrain_fm": False, "refit_bias": False, "learning_rate": rate}
            fm, _ = fit(
                data,
                _fm_config(network, model, train),
                train.model_copy(update=update),
                checkpoints=checkpoints and checkpoints / "fm",
                deadline=deadline,
                strategy=strategy,
            )
            copy_embeddings(fm, network)
        learner = learner_for(network, job, Learner, strategy)
        if warm_start is not None:
            warm_start.apply(
                learner, data, fields, lambda own: custom.build(own, model, train.seed)
            )
        return learner

    while cluster is not None:
        try:
            leader = Leader.start(job, cluster)
            if warm_start or train.pretrain_fm:
                leader.take_over(on_this_machine())
                gc.collect()
            else:
                Biases(leader.model, data.schema(train.loss)).start(data)
            return _train(leader, job, folder, checkpoints, deadline)
        except Restarted:
            logger.warning("A parameter server has restarted. Going back to the last checkpoint.")
    return _train(on_this_machine(), job, folder, checkpoints, deadline)


def _train(
    learner: Learner,
    job: Job,
    folder: Location | None,
    checkpoints: Location | None,
    deadline: float | None,
) -> tuple[keras.Model, History]:
    data, model, train, custom = job
    fields, objective = data.schema(train.loss), learner.objective
    biases, scorer = Biases(learner.model, fields), Scorer(learner.network, fields)
    # Without the term, validation would favour the weights that have absorbed the position.
    validator = Scorer(learner.network, fields, learner.position) if learner.position else scorer
    training = Training(learner, validator, data, train, checkpoints, deadline)
    history = training.run(custom.callbacks)
    if refits := train.refit_bias and train.epochs and not objective.is_custom:
        # The validation rows show what fitting the training rows hides.
        biases.refit(scorer, [data.training_sample(50_000)], 1)
        biases.refit(scorer, data.held_out_sample("valid"), 0.05)
    if learner.position:
        history.position = learner.position.curve()
    for split in SPLITS[1:]:
        history.custom[split] = objective.measure(scorer.outcomes(data.batches(split)))
    if folder is not None and train.epochs and (recent := data.last_pass()):

        def save_evaluated(network: keras.Model) -> None:
            with filling(folder / EVALUATED_FOLDER) as local:
                save_model(network, fields, local, traced=not model.is_built_in)

        learner.with_best_model(save_evaluated)
        logger.info("Training on the held-out periods too")
        training.last_pass(recent)
        # The hours of a day differ, so a few of them must not set the level for all.
        periods = [data.held_out_sample(split) for split in SPLITS[1:] if data.is_recent(split)]
        if not all(map(data.covers_a_period, filter(data.is_recent, SPLITS[1:]))):
            periods.append(iter([data.training_sample(500_000)]))
        if refits:
            biases.refit(scorer, map(fields_and_outcomes, chain(*periods)), 0.05)
    network = learner.finish()
    if train.stand_in_rate and train.epochs:
        latest = data.held_out_sample("test" if data.is_recent("test") else "valid", 4096)
        scorer = scorer if network is learner.network else Scorer(network, fields)
        StandIns(data).calibrate(network, scorer, fields, concatenate(list(latest)))
    if folder is not None:
        with filling(folder) as local:
            save_model(network, fields, local, traced=not model.is_built_in)
            learner.save_optimizer(local / OPTIMIZER_FILE)
            (local / "history.json").write_text(history.model_dump_json(indent=1))
            if (folder / EVALUATED_FOLDER).exists():
                write_text(folder / EVALUATED_FOLDER / "successor", model_digest(local))
    return network, history


def _fm_config(network: keras.Model, model: ModelConfig, train: TrainConfig) -> ModelConfig:
    """An FM whose embeddings are like the model's widest."""
    found = [layer for layer in all_layers(network) if isinstance(layer, FieldEmbedding)]
    if (
        widest := max(found, key=lambda layer: layer.width, default=None)
    ) is None or not widest.std:
        raise NormDNNError(f"{model.name} has no embeddings. Turn FM pre-training off.")
    options = {
        "embedding_dim": model.options.get("embedding_dim", widest.width),
        "embedding_std": widest.std,
        "numeric_embedding": "product" if widest.product else "affine",
        "pooling_dropout": 0.5 if train.loss == "squared" else 0,
    }
    return ModelConfig(name="fm", **options)
