"""Scripts for those who maintain dtdask."""
