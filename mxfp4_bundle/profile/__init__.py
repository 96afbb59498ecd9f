"""Emulated counts and estimated times, for anyone's file."""

from mxfp4_bundle.profile.choices import estimates_for
from mxfp4_bundle.profile.results import CaseProfile, LaunchProfile, Profile
from mxfp4_bundle.profile.run import profile, profile_cases

__all__ = ["CaseProfile", "LaunchProfile", "Profile", "estimates_for", "profile", "profile_cases"]
