"""The published experiments of A-ACE (Yadu, Suhas and Sinha 2021)."""
