"""Settings of skills."""

from omp.base.settings.setting import Setting

IGNORED_SKILLS = Setting[list[str]]("skills.ignoredSkills", [], "Skills to leave out, by name or glob.")
