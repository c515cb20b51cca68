"""The only rule is one that cuts 40000 steps to 10, as an approximate fix."""

from rules import Replace, rule

from clwhy.diagnose import examine, suspects

suspects.RULES = (rule("long", Replace("40000", "10", "approximate")),)
examine._TIMING_S = 0.2
