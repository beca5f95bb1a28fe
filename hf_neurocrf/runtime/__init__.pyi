from .bundle import load as load
from .entities import TextTagger as TextTagger
from .redaction.miss_rate import choose_threshold as choose_threshold
from .redaction.redactor import Redactor as Redactor
from .rules.rule_set import Rules as Rules
