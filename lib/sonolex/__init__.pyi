from .description.result import Description as Description, describe as describe
from .description.together import describe_together as describe_together
from .errors import InputError as InputError, NotRun as NotRun
from .lexicon import CATEGORIES as CATEGORIES, DESCRIPTORS as DESCRIPTORS, FINDINGS as FINDINGS, HEADLINE as HEADLINE
from .scans.duplicates import find_duplicates as find_duplicates
from .scans.reading import read_scan as read_scan
from .study.review.widget import review as review
