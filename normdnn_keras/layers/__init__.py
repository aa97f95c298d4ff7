"""Registered Keras layers, written in `keras.ops` alone."""

from normdnn_keras.layers.cin import CompressedInteraction
from normdnn_keras.layers.cross import CrossNetwork
from normdnn_keras.layers.dropout import HashedDropout
from normdnn_keras.layers.embedding import FieldEmbedding, FieldVectors, SumEntries
from normdnn_keras.layers.field_aware import FieldAwareInteraction
from normdnn_keras.layers.field_norm import FieldNorm
from normdnn_keras.layers.fusion import BilinearFusion
from normdnn_keras.layers.gate import Gate, SelectFields
from normdnn_keras.layers.history import ActivationUnit, BehaviourTransformer, TargetAttention
from normdnn_keras.layers.labels import Joint, Mixture, Split
from normdnn_keras.layers.logit import Logit
from normdnn_keras.layers.normalization import (
    BatchNorm,
    GroupNorm,
    SimpleLayerNorm,
    VarianceOnlyLayerNorm,
)
from normdnn_keras.layers.pairs import AttentionPooling, HashedPairs
from normdnn_keras.layers.pooling import BiInteraction, TriInteraction
from normdnn_keras.layers.self_attention import FieldAttention
from normdnn_keras.layers.table_lookup import TableLookup, TableRows

__all__ = [
    "ActivationUnit",
    "AttentionPooling",
    "BatchNorm",
    "BehaviourTransformer",
    "BiInteraction",
    "BilinearFusion",
    "CompressedInteraction",
    "CrossNetwork",
    "FieldAttention",
    "FieldAwareInteraction",
    "FieldEmbedding",
    "FieldNorm",
    "FieldVectors",
    "Gate",
    "GroupNorm",
    "HashedDropout",
    "HashedPairs",
    "Joint",
    "Logit",
    "Mixture",
    "SelectFields",
    "SimpleLayerNorm",
    "Split",
    "SumEntries",
    "TableLookup",
    "TableRows",
    "TargetAttention",
    "TriInteraction",
    "VarianceOnlyLayerNorm",
]
