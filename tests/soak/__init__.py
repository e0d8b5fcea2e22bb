"""A long run of load and faults. test_soak.py has its course, and callers/ what is asked of each front."""

import pkgutil

import pytest

pytest.register_assert_rewrite(*(f"{__name__}.{module.name}" for module in pkgutil.iter_modules(__path__)))
