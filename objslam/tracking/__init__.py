"""The camera tracker."""
