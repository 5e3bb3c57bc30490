"""What people ask after AP: where it is lost, which classes are confused, and what is noise."""
