"""Which product is this merchant's offer?"""
